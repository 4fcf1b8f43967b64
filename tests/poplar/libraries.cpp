// Calls each of PopLibs' functions once. The first argument picks a scene.

#include "scene.hpp"

#include "every_header.hpp"

using popnn::NonLinearityType;

// Shows what a function returns for these tensors, under the function's name.
#define SHOW(space, function, ...) s.show(#function, space::function(s.graph, __VA_ARGS__, s.main))

// Fills a tensor as `waves` does in the test.
static Tensor wavy(Scene &s, const Tensor &tensor, double pace = 1) {
    std::vector<double> values;
    for (std::size_t i = 1; i <= tensor.numElements(); i++)
        values.push_back(std::sin(pace * static_cast<double>(i * i)));
    s.graph.setInitialValue(tensor.flatten(), values);
    return tensor;
}

static Tensor waves(Scene &s, std::vector<std::size_t> shape, double pace = 1) {
    return wavy(s, s.graph.addVariable(FLOAT, shape, VariableMappingMethod::LINEAR), pace);
}

template <class T> static Tensor constant(Scene &s, Type type, std::vector<T> values) {
    Tensor tensor = s.graph.addConstant(type, {values.size()}, values);
    poputil::mapTensorLinearly(s.graph, tensor, 2, 1);
    return tensor;
}

static void elementWise(Scene &s) {
    Tensor x = constant<float>(s, FLOAT, {-2.5, -0.75, 0.5, 1.5});
    Tensor y = constant<float>(s, FLOAT, {3, 0.25, 0.5, 2});
    Tensor i = constant<int>(s, INT, {-7, 7, 12, 0}), j = constant<int>(s, INT, {2, 3, 1, 4});
    Tensor k = popops::neg(s.graph, j, s.main);
    Tensor p = popops::lt(s.graph, x, 0, s.main), q = popops::gt(s.graph, y, 1, s.main);

    // Each is taken as a function and as an expression.
    using namespace popops::expr;
#define BOTH(function, expression, ...)                                                            \
    s.show(#function, concat(popops::function(s.graph, __VA_ARGS__, s.main),                       \
                             popops::map(s.graph, expression, {__VA_ARGS__}, s.main)))
    // clang-format off
    BOTH(abs, Abs(_1), x); BOTH(ceil, Ceil(_1), x); BOTH(cos, Cos(_1), x); BOTH(erf, Erf(_1), x);
    BOTH(exp, Exp(_1), x); BOTH(exp2, Exp2(_1), x); BOTH(floor, Floor(_1), x);
    BOTH(inv, Inv(_1), x); BOTH(isFinite, IsFinite(_1), x); BOTH(log, Log(_1), y);
    BOTH(nearbyint, NearbyInt(_1), x); BOTH(neg, -_1, x); BOTH(rsqrt, Rsqrt(_1), y);
    BOTH(sigmoid, Sigmoid(_1), x); BOTH(signum, Signum(_1), x); BOTH(sin, Sin(_1), x);
    BOTH(sqrt, Sqrt(_1), y); BOTH(square, Square(_1), x); BOTH(tanh, Tanh(_1), x);
    BOTH(add, _1 + _2, x, y); BOTH(sub, _1 - _2, x, y); BOTH(mul, _1 * _2, x, y);
    BOTH(div, _1 / _2, i, j); BOTH(rem, _1 % _2, i, j); BOTH(pow, Pow(_1, _2), y, x);
    BOTH(max, Max(_1, _2), i, j); BOTH(min, Min(_1, _2), i, j);
    BOTH(eq, _1 == _2, x, y); BOTH(neq, _1 != _2, x, y); BOTH(lt, _1 < _2, x, y);
    BOTH(lteq, _1 <= _2, x, y); BOTH(gt, _1 > _2, y, x); BOTH(gteq, _1 >= _2, x, y);
    BOTH(logicalNot, !_1, p); BOTH(logicalAnd, _1 && _2, p, q); BOTH(logicalOr, _1 || _2, p, q);
    BOTH(bitwiseNot, ~_1, i); BOTH(bitwiseAnd, _1 & _2, i, j); BOTH(bitwiseOr, _1 | _2, i, j);
    BOTH(bitwiseXor, _1 ^ _2, i, j); BOTH(shiftLeft, _1 << _2, i, j);
    BOTH(shiftRightSignExtend, ShrSE(_1, _2), i, j);
    BOTH(shiftRight, Shr(_1, _2), k, j); BOTH(atan2, Atan2(_1, _2), x, y); BOTH(tan, Tan(_1), x);
    BOTH(asin, Asin(_1), x.slice(1, 3)); BOTH(cbrt, Cbrt(_1), x); BOTH(expm1, Expm1(_1), x);
    BOTH(log1p, Log1p(_1), y);
    BOTH(select, Select(_1, _2, _3), x, y, q); BOTH(clamp, Clamp(_1, _2, _3), i, k, j);
    // clang-format on
    SHOW(popops, geluErf, x);
    SHOW(popops, map, Trunc(_1) + Cast(IsInf(_2 / 0.f), FLOAT), {x, y});

    Tensor z = poputil::duplicate(s.graph, x, s.main);
    popops::negInPlace(s.graph, z, s.main);
    popops::subWithOutput(s.graph, 1.f, z, z, s.main);
    popops::selectInPlace(s.graph, z, y, p, s.main);
    popops::mapInPlace(s.graph, _1 * _2, {z, y}, s.main);
    popops::scaledAddTo(s.graph, z, x, y[0], s.main);
    popops::scaledSubtractFrom(s.graph, z, y, 2.f, s.main);
    popops::scaledAddTo(s.graph, z, 0.5f, x, y[0], s.main);
    s.show("inPlace", z);
}

static void tensors(Scene &s) {
    using namespace popops;
    Graph &g = s.graph;
    Tensor x = waves(s, {3, 5}), rows = constant<unsigned>(s, UNSIGNED_INT, {2, 0, 2});
    Tensor infinite = concat(x.flatten(), constant<float>(s, FLOAT, {INFINITY}));
    s.show("pad", pad(g, x, {0, 1}, {1, -1}, 9.f));
    SHOW(popops, sort, x, 1);
    SHOW(popops, reduce, x, {1}, Operation::MAX);
    SHOW(popops, allTrue, gt(g, x, -1.f, s.main));
    SHOW(popops, hasNaN, infinite);
    SHOW(popops, hasNaNOrInf, infinite);
    SHOW(popops, dynamicSlice, x, rows.slice(0, 1), {1}, {2});
    s.show("gather", gather(g, x, rows.expand({0}), 1, s.main, {}));
    s.show("topK", topK(g, s.main, x, {2, true, SortOrder::ASCENDING}));
    s.show("least", topKWithPermutation(g, s.main, x, {2, false, SortOrder::ASCENDING}).second);

    Tensor sums = s.counting({5});
    std::vector<ComputeSet> sets;
    reduceWithOutput(g, x, sums, {0}, {Operation::SQUARE_ADD, true, x[0][0]}, sets);
    s.main.add(Execute(sets[0]));
    s.show("sums", sums);

    SlicePlan plan = embedding::plan(g, FLOAT, 3, 5, {3}, {});
    Tensor table = createSliceableTensor(g, FLOAT, {3, 5}, {0}, {1}, plan, {});
    Tensor indices = createIndicesTensor(g, {0}, 3, plan, {});
    s.main.add(Copy(rows, indices));
    zero(g, table, s.main);
    dynamicUpdate(g, table, x.slice(0, 2, 1), rows.slice(0, 1), {1}, {2}, s.main);
    multiUpdateAdd(g, table, x.expand({1}), indices, x[0][0], {0}, {1}, s.main, plan, {});
    s.show("table", multiSlice(g, table, indices, {0}, {1}, s.main, plan, {}));

    Tensor counted = s.counting({3}, INT), hot = s.counting({3, 3});
    iota(g, counted, -1, s.main);
    encodeOneHot(g, rows, hot, s.main);
    castWithOutput(g, counted, hot[1], s.main);
    sortInPlace(g, hot, 0, s.main);
    s.show("hot", hot);
}

static void products(Scene &s) {
    using namespace poplin;
    Graph &g = s.graph;
    Tensor a = wavy(s, createMatMulInputLHS(g, FLOAT, {2, 3}, {3, 4}, "a"));
    Tensor b = wavy(s, createMatMulInputRHS(g, FLOAT, {2, 3}, {3, 4}, "b"), 2);
    SHOW(poplin, matMul, a, b);
    Tensor rows = createMatMulGroupedInputLHS(g, FLOAT, FLOAT, {2, 1, 3}, {2, 3, 2}, "rows");
    s.show("grouped", matMulGrouped(g, wavy(s, rows), b.reshape({2, 3, 2}), s.main, FLOAT));
    Tensor sum = s.counting({2, 4});
    matMulWithOutput(g, a, b, sum, s.main);
    matMulAcc(g, sum, 0.5f, a, b, s.main);
    s.show("sum", sum);

    ConvParams how(FLOAT, 2, {7, 4}, {2, 2}, 2, 3, 2);
    how.inputTransform.paddingLower = {1, 0};
    how.inputTransform.paddingUpper = {1, 2};
    how.kernelTransform.dilation = {1, 2};
    how.outputTransform.stride = {2, 1};
    Tensor images = wavy(s, createInput(g, how)), weights = wavy(s, createWeights(g, how), 2);
    Tensor out = convolution(g, images, weights, how, false, s.main);
    Tensor biases = wavy(s, createBiases(g, out), 3), gradient = waves(s, out.shape(), 4);
    addBias(g, out, biases, s.main);
    s.show("convolution", out);

    ConvParams back = getGradientParams(how);
    s.show("atImages", convolution(g, gradient, weights, back, true, s.main));
    Tensor turned = createWeights(g, back), again = g.clone(images);
    weightsTransposeChansFlipXY(g, weights, turned, s.main);
    convolutionWithOutput(g, gradient, turned, again, back, false, s.main);
    s.show("again", again);
    s.show("forth", convolution(g, images, turned, getGradientParams(back), true, s.main));
    convolutionWeightUpdate(g, gradient, weights, images, how, -0.5f, s.main);
    convolutionBiasUpdate(g, gradient, biases, -0.5f, {}, s.main);
    s.show("weights", weights);
    s.show("biases", biases);
}

static void layers(Scene &s) {
    using namespace popnn;
    Graph &g = s.graph;
    Tensor x = waves(s, {2, 4}), gradient = waves(s, {2, 4}, 2);
    const std::map<std::string, NonLinearityType> types = {
        {"sigmoid", NonLinearityType::SIGMOID},  {"relu", NonLinearityType::RELU},
        {"tanh", NonLinearityType::TANH},        {"gelu", NonLinearityType::GELU},
        {"geluErf", NonLinearityType::GELU_ERF}, {"swish", NonLinearityType::SWISH},
        {"softmax", NonLinearityType::SOFTMAX}};
    for (const auto &type : types) {
        Tensor y = nonLinearity(g, type.second, x, s.main);
        const bool takesInput = type.first == "swish" || type.first.find("gelu") == 0;
        Tensor slope =
            nonLinearityInputGradient(g, type.second, takesInput ? x : y, gradient, s.main);
        s.show(type.first, concat(y, slope));
    }
    SHOW(popnn, logSoftmax, x);
    SHOW(popnn, argMax, x);
    SHOW(popnn, argMin, x);
    Tensor indices;
    SHOW(popnn, topK, x, indices, 2, true);
    s.show("indices", indices);

    Tensor labels = s.counting({2}, UNSIGNED_INT), correct = s.counting({1}, UNSIGNED_INT);
    Tensor loss = s.counting({2}), deltas = g.clone(x);
    s.main.add(calcLoss(g, x, labels, loss, deltas, SUM_SQUARED_LOSS));
    s.show("squares", loss);
    softmaxStableInPlace(g, x, s.main);
    s.main.add(calcLoss(g, x, labels, loss, deltas, correct, CROSS_ENTROPY_LOSS));
    s.show("entropy", loss);
    s.show("deltas", deltas);
    s.show("correct", correct);

    using namespace popnn::pooling;
    Tensor row = constant<float>(s, FLOAT, {5, 5, 1, 2, 7}).expand({0, 0});
    Tensor slopes = constant<float>(s, FLOAT, {6, 12}).expand({0, 0});
    PoolParams how(PoolingType::MAX, {5}, {3}, {3}, {0}, {1}, 1, 1, FLOAT);
    Tensor greatest = pool(g, how, row, s.main);
    s.show("greatest", greatest);
    s.show("shared", poolInputGradient(g, how, row, greatest, slopes, true, s.main));
    s.show("repeated", poolInputGradient(g, how, row, greatest, slopes, false, s.main));
    how.poolingType = PoolingType::AVG;
    s.show("average", pool(g, how, row, s.main));
    s.show("spread", poolInputGradient(g, how, 1, slopes, s.main));
}

static void norms(Scene &s) {
    using namespace popnn;
    Graph &g = s.graph;
    Tensor x = waves(s, {2, 6, 3}), gradient = waves(s, {2, 6, 3}, 2);
    auto made = createNormParams(g, x);
    Tensor gamma = wavy(s, made.first, 3), beta = wavy(s, made.second, 4), mean, scale;
    const OptionFlags neighbours{{"groupNormStridedChannelGrouping", "false"}};

#define NORM(title, norm, options)                                                                 \
    s.show(title, concat(norm##alise(g, x, gamma, beta, mean, scale, s.main, "", options).first,   \
                         norm##Gradients(g, x, gradient, mean, scale, gamma, s.main, FLOAT, "",    \
                                         options)))
    std::tie(mean, scale) = gn::groupNormStatistics(g, x, 0.5, s.main, 2, false);
    NORM("strided", gn::groupNorm, {});
    std::tie(mean, scale) =
        gn::groupNormStatistics(g, x, 0.5, s.main, 2, false, true, FLOAT, "", neighbours);
    NORM("neighbours", gn::groupNorm, neighbours);
    std::tie(mean, scale) = ln::layerNormStatistics(g, x, 0.5, s.main, false);
    NORM("layer", ln::layerNorm, {});
    std::tie(mean, scale) = in::instanceNormStatistics(g, x, 0.5, s.main, false, false);
    NORM("instance", in::instanceNorm, {});
    std::tie(mean, scale) = bn::batchNormStatistics(g, x, 0.5, s.main, false);
    NORM("batch", bn::batchNorm, {});

    auto deltas = bn::batchNormParamGradients(g, x, gradient, mean, scale, s.main);
    bn::batchNormParamUpdate(g, deltas.first, deltas.second, -0.5f, gamma, beta, s.main);
    s.show("gamma", gamma);
    s.show("beta", beta);
    s.show("unbiased", bn::batchNormStatistics(g, x, 0.5, s.main, true).second);
}

template <class Weights> static Weights wavyWeights(Scene &s, const Weights &made) {
    return {wavy(s, made.inputWeights, 2), wavy(s, made.outputWeights, 3), wavy(s, made.biases, 4)};
}

static void recurrent(Scene &s) {
    using namespace popnn;
    Graph &g = s.graph;
    lstm::LstmParams lstmHow(FLOAT, 2, 3, {4, 5});
    Tensor x = wavy(s, createInput(g, lstmHow, "x"));
    lstm::LstmState state = createInitialState(g, lstmHow, "state");
    zeroInitialState(g, state, s.main);
    auto lstmWeights = wavyWeights(s, createWeights(g, lstmHow, "weights"));
    auto results = lstmFwd(g, lstmHow, state, x, lstmWeights, nullptr, s.main);
    s.show("lstm", results.first);
    s.show("cell", results.second);

    gru::GruParams how(FLOAT, 2, 3, {4, 5});
    how.outputFullSequence = false;
    std::swap(how.cellOrder[0], how.cellOrder[2]);
    Tensor hidden = wavy(s, createInitialState(g, how, "hidden"), 5);
    for (bool resetAfter : {false, true}) {
        how.resetAfter = resetAfter;
        auto weights = wavyWeights(s, createWeights(g, how, "weights"));
        s.show(resetAfter ? "after" : "before",
               gruFwd(g, how, hidden, x, weights, nullptr, s.main));
    }
}

static void draws(Scene &s) {
    using namespace poprand;
    Graph &g = s.graph;
    Tensor seed = s.counting({2}, UNSIGNED_INT), x = s.counting({1000});
    s.show("first", uniform(g, &seed, 1, x, INT, 3, 5, s.main));
    s.show("other", uniform(g, &seed, 2, x, INT, 3, 5, s.main));
    setSeed(g, seed, 1, s.main);
    s.show("same", uniform(g, nullptr, 0, x, INT, 3, 5, s.main));
    SHOW(poprand, normal, nullptr, 0, x, FLOAT, 10, 2);
    SHOW(poprand, bernoulli, nullptr, 0, x, FLOAT, 0.25);
    SHOW(poprand, dropout, nullptr, 0, x, x, 0.75, 2);
}

static void utilities(Scene &s) {
    s.device = smallDevice(2);
    Graph &g = s.graph = Graph(s.device);
    Tensor row = s.counting({3}), column = constant<int>(s, INT, {5, 6}).expand({1});
    std::cout << row.isParallelWriteable() << column.isParallelWriteable();
    poputil::broadcastToMatch(row, column);
    std::cout << row.containsAliases() << row.containsConstant() << "\n";
    s.main.add(Block(popops::cast(g, column[1].slice(0, 1), row[0].slice(0, 1))));
    s.show("row", row.upsample(2, 1, UpsampleMethod::REPEAT));

    Tensor wide = s.counting({70}), moved = poputil::copyToIpu(g, wide, s.main, 1);
    s.show("moved", moved);
    std::cout << (poputil::calcLinearTileMapping(g, wide) == g.getTileMapping(wide)) << " "
              << g.getTileMapping(moved)[6].at(0) << "\n";

    const Device cpu = Device::createCPUDevice();
    Graph small(cpu);
    Tensor pair = small.addVariable(INT, {2}, VariableMappingMethod::LINEAR);
    small.createHostWrite("in", pair);
    small.createHostRead("out", pair.reverse(0));
    Engine engine(small, Sequence());
    engine.load(cpu);
    std::vector<int> values{1, 2};
    engine.writeTensor("in", values);
    engine.readTensor("out", values);
    std::cout << values[0] << values[1] << "\n";
}

static void refusals(Scene &s) {
    Graph &g = s.graph;
    Tensor x = s.counting({1, 3, 4, 4});
    poplin::ConvParams how(FLOAT, 1, {4, 5}, {2, 2}, 3, 1, 1), line(FLOAT, 1, {4}, {2}, 3, 1, 1);
    popnn::pooling::PoolParams pool(popnn::PoolingType::MAX, {4, 4}, {1, 1}, {1, 1}, {0, 0}, {0, 0},
                                    3, 1, FLOAT);
    const std::function<void()> calls[] = {
        [&] { convolution(g, x, createWeights(g, how), how, false, s.main); },
        [&] { line.getOutputFieldShape(); }, [&] { poolInputGradient(g, pool, 1, x, s.main); },
        [&] { popnn::gn::groupNormStatistics(g, x, 0, s.main, 2, false); },
        [&] { popnn::gru::GruParams(FLOAT, 1, 1, {4}); }};
    for (const auto &call : calls) {
        try {
            call();
        } catch (const poplar_error &error) {
            std::cout << error.what() << "\n";
        }
    }
    for (int twice = 0; twice < 2; twice++)
        popops::scaledAddTo(g, x, x, 1.f, s.main, "", {{"optimizeForSpeed", "true"}});
}

int main(int, char **arguments) {
    const std::map<std::string, void (*)(Scene &)> scenes = {{"elementWise", elementWise},
                                                             {"tensors", tensors},
                                                             {"products", products},
                                                             {"layers", layers},
                                                             {"norms", norms},
                                                             {"recurrent", recurrent},
                                                             {"draws", draws},
                                                             {"utilities", utilities},
                                                             {"refusals", refusals}};
    Scene s;
    scenes.at(arguments[1])(s);
    s.run();
}
