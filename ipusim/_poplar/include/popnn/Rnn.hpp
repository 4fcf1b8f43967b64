// Holds what an LSTM and a GRU share. Only their forward passes exist.
#pragma once

#include <poplin/MatMul.hpp>

// A tensor is mapped linearly, whatever the options.
// clang-format off
#define IPUSIM_CREATING \
    const poplar::DebugContext &name, const poplar::OptionFlags & = {}, \
    poplin::PlanningCache * = nullptr
// clang-format on

namespace popnn {
namespace rnn {

// `layerSizes` counts the inputs and the outputs.
struct RnnParams {
    RnnParams(poplar::Type dataType, std::size_t batchSize, std::size_t timeSteps,
              const std::vector<std::size_t> &layerSizes)
        : dataType(dataType), batchSize(batchSize), maxTimeSteps(timeSteps), timeSteps(timeSteps),
          layerSizes(layerSizes) {
        if (layerSizes.size() != 2)
            throw poputil::poplibs_error("layerSizes needs two values: the inputs and the outputs");
    }

    // Returns a variable of this shape, with one more axis for the outputs.
    poplar::Tensor ipusimCreate(poplar::Graph &graph, std::vector<std::size_t> shape,
                                const poplar::DebugContext &name) const {
        shape.push_back(layerSizes[1]);
        return graph.addVariable(dataType, shape, poplar::VariableMappingMethod::LINEAR, name);
    }

    // Returns weights of [gates, size of the layer, outputs], stored as the product reads them.
    poplar::Tensor ipusimCreateWeights(poplar::Graph &graph, std::size_t gates, unsigned layer,
                                       const poplar::DebugContext &name) const {
        return ipusimCreate(graph, {layerSizes[layer], gates}, name).dimRoll(1);
    }

    poplar::Tensor ipusimCreateInput(poplar::Graph &graph, const poplar::DebugContext &name) const {
        return graph.addVariable(dataType, {timeSteps, batchSize, layerSizes[0]},
                                 poplar::VariableMappingMethod::LINEAR, name);
    }

    poplar::Type dataType;
    std::size_t batchSize, maxTimeSteps, timeSteps;
    std::vector<std::size_t> layerSizes;
};

} // namespace rnn
} // namespace popnn
