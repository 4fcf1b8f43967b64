// Holds the programs that test `poplar` itself, so that they compile only once. The first argument
// picks a scene.

#include "scene.hpp"

#include <chrono>
#include <gcl/Collectives.hpp>
#include <ipusim/SimulatedTime.hpp>
#include <poplar/CycleCount.hpp>
#include <poplar/DeviceManager.hpp>
#include <popops/Cast.hpp>
#include <popops/ElementWise.hpp>
#include <popops/Loop.hpp>
#include <poputil/VertexTemplates.hpp>
#include <unistd.h>

static void views() {
    Scene s;
    Tensor t = s.counting({2, 3, 4});
    s.show("index", t[1][2]);
    s.show("slice", t.slice({0, 1, 1}, {2, 3, 3}));
    s.show("flatten", t.flatten(0, 2).transpose());
    s.show("roll", t.dimRoll(2));
    s.show("expand", t.expand({0, 3}).squeeze({0}));
    s.show("partial", t.reshapePartial(2, 3, {2, 2}).reverse(1).subSample(2, 3));
    s.show("joined", append(concat(t[0], t[1], 1), t.flatten().slice(0, 8)).broadcast(2, 0));
    Tensor part = s.graph.addVariable(HALF, {6});
    s.graph.setTileMapping(part.slice(2, 5), 3);
    bool isComplete;
    auto mapping = s.graph.getTileMapping(part, &isComplete);
    std::cout << "mapping " << isComplete << mapping[3][0] << part.elementType() << "\n";
    s.graph.setTileMapping(part, {{{0, 1}, {4, 6}}, {{1, 4}}});
    std::cout << "again " << s.graph.getTileMapping(part)[0][1] << "\n";
    s.run();
}

static void vertices() {
    Scene s;
    Tensor x = s.counting({2, 3}), sum = s.counting({});
    VertexRef scale = s.vertex(poputil::templateVertex("Scale", FLOAT));
    s.graph.connect(scale["x"], x[1]);
    s.graph.connect(scale["factor"], 3);
    s.graph.setInitialValue(scale["offset"], 0.5);
    VertexRef rows = s.vertex("WeightedRows");
    s.graph.setFieldSize(rows["rows"], 2);
    s.graph.connect(rows["rows"][0], x[0].slice(1, 3));
    s.graph.connect(rows["rows"][1], x[1]);
    s.graph.setInitialValue(rows["weights"], std::vector<double>{100, 2});
    s.graph.connect(rows["sum"], sum);
    s.show("x", x);
    s.show("sum", sum);
    s.run();
}

static void control() {
    Scene s;
    Tensor n = s.counting({}, INT), more = s.graph.addVariable(BOOL, {});
    s.graph.setTileMapping(more, 0);
    Sequence step, test;
    popops::addInPlace(s.graph, n, 1, step);
    Sequence copy = step;
    s.main.add(step);
    popops::addInPlace(s.graph, n, 10, step);
    s.main.add(Sequence{copy, Repeat(2, step), Program()});
    s.show("values", n);
    popops::ltWithOutput(s.graph, n, 50, more, test);
    s.main.add(RepeatWhileTrue(test, more, Call(s.graph.addFunction(step))));
    s.main.add(Switch(n, {{56, step}}).add(57, copy));
    s.main.add(If(more, step, copy));
    s.show("branches", n);
    s.main.add(popops::countedLoop(s.graph, 2, 7, 2, [&](const Tensor &index) {
        Sequence body;
        popops::addInPlace(s.graph, n, index[0].reinterpret(INT), body);
        return body;
    }));
    s.show("counted", n);
    s.run();
}

struct Counter : StreamCallback {
    int next = 0;
    Result prefetch(void *data) override {
        *static_cast<int *>(data) = 100 + next++;
        return Result::Success;
    }
    void fetch(void *data) override { *static_cast<int *>(data) = next++; }
    void complete() override { std::cout << "."; }
};

static void streams() {
    Scene s;
    Tensor a = s.counting({1}, INT), b = s.counting({1}, INT);
    RemoteBuffer remote = s.graph.addRemoteBuffer("remote", INT, 1, 2);
    s.graph.createHostRead("a", a);
    s.graph.createHostWrite("a", a);
    Sequence pass{Copy(s.graph.addHostToDeviceFIFO("ring", INT, 1), a),
                  Copy(s.graph.addHostToDeviceFIFO("counter", INT, 1), b)};
    popops::addInPlace(s.graph, b, a, pass);
    pass.add(Copy(b, s.graph.addDeviceToHostFIFO("out", INT, 1)));
    Engine engine(compileGraph(s.graph, {Repeat(3, pass), Copy(a, remote), Copy(remote, b, a[0])}));
    std::vector<int> ring = {1000, 2000};
    engine.connectStream("ring", ring);
    engine.connectStreamToCallback("counter", std::unique_ptr<Counter>(new Counter));
    engine.connectStreamToCallback("out", [&](void *data) {
        std::cout << *static_cast<int *>(data) << "/" << b.flatten().numElements();
    });
    engine.loadAndRun(s.device);
    int value = 7, back = 0;
    engine.writeTensor("a", &value, &value + 1);
    engine.run(1);
    engine.copyFromRemoteBuffer("remote", &back, 0);
    engine.load(s.device);
    engine.readTensor("a", &value, &value + 1);
    std::cout << "\nremote " << back << ", after loading again " << value << "\n";
    engine.connectStreamToCallback("out", [](void *) { throw std::logic_error("mine"); });
    try {
        engine.run();
    } catch (const std::logic_error &error) {
        std::cout << "caught " << error.what() << "\n";
    }
}

static void replicas() {
    Device device = DeviceManager().getDevices(TargetType::IPU, 2)[0].createVirtualDevice(4);
    Graph whole(device, replication_factor(2));
    Graph graph = whole.createVirtualGraph(2, 4);
    Tensor x = graph.addVariable(FLOAT, {2}, VariableMappingMethod::LINEAR);
    Sequence main{Copy(graph.addHostToDeviceFIFO("in", FLOAT, 2), x)};
    Tensor sum = gcl::allReduceCrossReplica(graph, x, gcl::CollectiveOperator::ADD, main);
    Tensor index = graph.addReplicationIndexConstant();
    graph.setTileMapping(index, 0);
    Tensor other = graph.clone(index);
    main.add(CrossReplicaCopy(index, other, {{0, 1}, {1, 0}}));
    Tensor part = gcl::reduceScatterCrossReplica(graph, x, gcl::CollectiveOperator::MAX, main);
    Tensor every = gcl::allGatherCrossReplica(graph, part, main).flatten();
    Tensor number = popops::cast(graph, other, FLOAT, main).flatten();
    graph.createHostRead("results", concat({sum, every, number}));
    Engine engine(whole, main);
    float data[] = {1, 20, 10, 2}, results[10];
    engine.connectStream("in", data);
    engine.loadAndRun(device);
    engine.readTensor("results", results, results + 10);
    std::cout << whole.getTarget().getNumTiles() << " " << graph.getTarget().getNumTiles() << " "
              << whole.getTileMapping(x)[2].size() << " "
              << device.getTarget().getTileClockFrequency();
    for (float each : results)
        std::cout << " " << each;
}

static void timing() {
    Scene s;
    Tensor x = s.counting({1000});
    Sequence step;
    popops::addInPlace(s.graph, x, x, step);
    Sequence once{step}, often{Repeat(11, step)};
    s.graph.createHostRead("once", cycleCount(s.graph, once, 0, SyncType::INTERNAL));
    s.graph.createHostRead("often", cycleCount(s.graph, often, 0, SyncType::INTERNAL));
    OptionFlags options{{"opt.madeUp", "1"}, {"debug.instrument", "true"}};
    Engine unused(s.graph, step, options), engine(s.graph, {once, often}, options);
    engine.load(s.device);
    for (unsigned program : {0, 1}) {
        std::uint64_t counted;
        engine.run(program);
        engine.readTensor(program ? "often" : "once", &counted, &counted + 1);
        std::cout << counted << " " << ipusim::cycles(engine) << " " << ipusim::seconds(engine)
                  << "\n";
    }
    engine.disableExecutionProfiling();
    engine.run(1);
    std::chrono::steady_clock::now();
}

template <class Error = poplar_error> static void attempt(std::function<void(Scene &)> action) {
    Scene s;
    try {
        action(s);
    } catch (const Error &error) {
        std::cout << error.type << ": " << error.what() << "\n";
    }
}

static void errors() {
    attempt([](Scene &s) { s.counting({4}).slice(3, 9); });
    attempt([](Scene &s) { s.graph.setTileMapping(s.counting({4}), 4); });
    attempt([](Scene &s) { s.vertex("WeightedRow"); });
    attempt([](Scene &s) { s.graph.connect(s.vertex("WeightedRows")["summ"], s.counting({})); });
    attempt(
        [](Scene &s) { s.graph.connect(s.vertex("WeightedRows")["sum"], s.counting({}, INT)); });
    attempt([](Scene &s) { s.vertex("WeightedRows"), s.run(); });
    attempt([](Scene &s) { s.graph.setInitialValue(s.vertex("Faults")["address"], 4), s.run(); });
    attempt([](Scene &s) {
        s.show("large", s.graph.addVariable(FLOAT, {1 << 20}, VariableMappingMethod::LINEAR)),
            s.run();
    });
    attempt([](Scene &s) { Engine(s.graph, s.main).run(); });
    attempt([](Scene &s) { Engine(s.graph, s.main).load(smallDevice(2)); });
    attempt([](Scene &s) { s.graph.addCodelets("absent.cpp"); });
    attempt([](Scene &) { Tensor().flatten(); });
    attempt([](Scene &s) { s.graph.addComputeSet("caf\xe9"); });
    attempt([](Scene &s) {
        Tensor t = s.counting({2000});
        for (unsigned i = 0; i <= 2000; i++)
            s.graph.setTileMapping(t[i], 0);
        std::cout << "after the loop\n";
        s.run();
    });
}

static void describes() {
    Scene s;
    VertexRef scale = s.vertex("Scale<float>");
    s.graph.connect(scale["x"], s.counting({2}));
    s.graph.outputComputeGraph(std::cout);
    s.graph.serialize(std::cout, SerializationFormat::Binary);
    if (chdir("..") == 0)
        attempt([](Scene &elsewhere) { elsewhere.graph.addCodelets("codelets.gp"); });
}

static void spins() {
    Scene s;
    s.show("ready", s.counting({}));
    s.vertex("Spins");
    s.run();
}

static void idles() {
    Scene s;
    std::cout << "ready" << std::endl;
    for (;;)
        pause();
}

int main(int, char **arguments) {
    std::map<std::string, void (*)()> scenes = {{"views", views},       {"describes", describes},
                                                {"vertices", vertices}, {"control", control},
                                                {"streams", streams},   {"replicas", replicas},
                                                {"timing", timing},     {"errors", errors},
                                                {"spins", spins},       {"idles", idles}};
    scenes.at(arguments[1])();
}
