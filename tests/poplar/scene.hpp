// Gives each of the tests' programs a small graph, and a way to print what the test checks.
#pragma once

#include <poplar/Engine.hpp>
#include <poplar/IPUModel.hpp>

using namespace poplar;
using namespace poplar::program;

inline Device smallDevice(unsigned ipus = 1) {
    IPUModel model;
    model.numIPUs = ipus;
    model.tilesPerIPU = 4;
    return model.createDevice();
}

struct Scene {
    Device device = smallDevice();
    Graph graph{device};
    Sequence main;

    // Returns a tensor that holds 0, 1, 2 and so on.
    Tensor counting(std::vector<std::size_t> shape, Type type = FLOAT) {
        Tensor tensor = graph.addVariable(type, shape, VariableMappingMethod::LINEAR, "counting");
        std::vector<int> values(tensor.numElements());
        std::iota(values.begin(), values.end(), 0);
        graph.setInitialValue(tensor, values);
        return tensor;
    }
    void show(const std::string &title, const Tensor &tensor) {
        main.add(PrintTensor(title + tensor.shapeToString(), tensor.flatten()));
    }
    VertexRef vertex(const std::string &name) {
        graph.addCodelets("codelets.gp");
        ComputeSet set = graph.addComputeSet("step");
        main.add(Execute(set));
        VertexRef made = graph.addVertex(set, name);
        graph.setTileMapping(made, 1);
        return made;
    }
    void run() { Engine(graph, main).loadAndRun(device); }
};
