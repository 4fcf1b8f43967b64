// Declares convolutions of [batch, channels, height, width] by [groups, out, in, height, width].
#pragma once

#include <poplin/ConvParams.hpp>
#include <poplin/MatMul.hpp>
#include <popops/ElementWise.hpp>
#include <popops/Reduce.hpp>
#include <popops/ScaledAdd.hpp>

namespace poplin {

inline poplar::Tensor createInput(poplar::Graph &graph, const ConvParams &how,
                                  const poplar::DebugContext &name = {},
                                  const poplar::OptionFlags & = {}, PlanningCache * = nullptr) {
    std::vector<std::size_t> shape = how.inputFieldShape;
    shape.insert(shape.begin(), how.batchSize);
    shape.push_back(how.getNumInputChans());
    const poplar::Tensor channelsLast =
        graph.addVariable(how.inputType, shape, poplar::VariableMappingMethod::LINEAR, name);
    return channelsLast.dimRoll(channelsLast.rank() - 1, 1);
}

inline poplar::Tensor createWeights(poplar::Graph &graph, const ConvParams &how,
                                    const poplar::DebugContext &name = {},
                                    const poplar::OptionFlags & = {}, PlanningCache * = nullptr) {
    std::vector<std::size_t> shape = how.kernelShape;
    shape.insert(shape.end(), {how.inputChannelsPerConvGroup, how.numConvGroups,
                               how.outputChannelsPerConvGroup});
    const poplar::Tensor channelsLast =
        graph.addVariable(how.inputType, shape, poplar::VariableMappingMethod::LINEAR, name);
    const unsigned last = channelsLast.rank() - 1;
    return channelsLast.dimShufflePartial({last - 1, last, last - 2}, {0, 1, 2});
}

inline poplar::Tensor createBiases(poplar::Graph &graph, const poplar::Tensor &out,
                                   const poplar::DebugContext &name = "biases") {
    return graph.addVariable(out.elementType(), {out.dim(1)}, poplar::VariableMappingMethod::LINEAR,
                             name);
}

inline poplar::Tensor ipusimTurned(const poplar::Tensor &weights) {
    return weights.dimRoll(2, 1).reverse(3).reverse(4);
}

inline void weightsTransposeChansFlipXY(poplar::Graph &, const poplar::Tensor &weights,
                                        const poplar::Tensor &out, IPUSIM_STEP, IPUSIM_OPTIONS) {
    poplar::detail::ignore("poplin", options);
    program.add(poplar::program::Copy(ipusimTurned(weights), out, false, name));
}

inline poplar::Tensor convolution(poplar::Graph &graph, const poplar::Tensor &in,
                                  const poplar::Tensor &weights, const ConvParams &how,
                                  bool transposeAndFlipWeights, IPUSIM_STEP, IPUSIM_PLANNING) {
    return poplar::detail::operate(
        "poplin.convolution", graph, in, transposeAndFlipWeights ? ipusimTurned(weights) : weights,
        how.ipusimAxes(), how.outputType, program.ipusimWritable(), name, options);
}

inline void convolutionWithOutput(poplar::Graph &graph, const poplar::Tensor &in,
                                  const poplar::Tensor &weights, const poplar::Tensor &out,
                                  const ConvParams &how, bool transposeAndFlipWeights, IPUSIM_STEP,
                                  IPUSIM_PLANNING) {
    program.add(poplar::program::Copy(
        convolution(graph, in, weights, how, transposeAndFlipWeights, program, name, options),
        out));
}

inline void addBias(poplar::Graph &graph, const poplar::Tensor &out, const poplar::Tensor &biases,
                    IPUSIM_STEP) {
    popops::addInPlace(graph, out.dimRoll(1, out.rank() - 1), biases, program, name);
}

inline poplar::Tensor calculateWeightDeltas(poplar::Graph &graph, const poplar::Tensor &gradient,
                                            const poplar::Tensor &in, const ConvParams &how,
                                            IPUSIM_STEP, IPUSIM_PLANNING) {
    return poplar::detail::operate("poplin.calculateWeightDeltas", graph, gradient, in,
                                   how.numConvGroups, how.ipusimAxes(), how.outputType,
                                   program.ipusimWritable(), name, options);
}

// Each update adds its gradient times `scale`, which is therefore negative for descent.
inline void convolutionWeightUpdate(poplar::Graph &graph, const poplar::Tensor &gradient,
                                    const poplar::Tensor &weights, const poplar::Tensor &in,
                                    const ConvParams &how, const poplar::detail::Operand &scale,
                                    IPUSIM_STEP, IPUSIM_PLANNING) {
    const auto deltas = calculateWeightDeltas(graph, gradient, in, how, program, name, options);
    popops::scaledAddTo(graph, weights, deltas, scale, program, name);
}

inline void convolutionBiasUpdate(poplar::Graph &graph, const poplar::Tensor &gradient,
                                  const poplar::Tensor &biases,
                                  const poplar::detail::Operand &scale,
                                  const poplar::OptionFlags &options, IPUSIM_STEP) {
    const auto deltas = popops::reduce(graph, gradient, {0, 2, 3}, {}, program, name, options);
    popops::scaledAddTo(graph, biases, deltas, scale, program, name);
}

} // namespace poplin
