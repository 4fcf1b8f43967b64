#pragma once
#include <popnn/Rnn.hpp>

enum BasicGruCellUnit {
    BASIC_GRU_CELL_RESET_GATE,
    BASIC_GRU_CELL_UPDATE_GATE,
    BASIC_GRU_CELL_CANDIDATE,
    BASIC_GRU_CELL_NUM_UNITS
};

namespace popnn {
namespace gru {

inline std::vector<BasicGruCellUnit> getDefaultBasicGruCellOrder() {
    return {BASIC_GRU_CELL_RESET_GATE, BASIC_GRU_CELL_UPDATE_GATE, BASIC_GRU_CELL_CANDIDATE};
}

struct GruParams {
    GruParams(poplar::Type dataType, std::size_t batchSize, std::size_t timeSteps,
              const std::vector<std::size_t> &layerSizes)
        : rnn(dataType, batchSize, timeSteps, layerSizes) {}

    rnn::RnnParams rnn;
    bool outputFullSequence = true;
    std::vector<BasicGruCellUnit> cellOrder = getDefaultBasicGruCellOrder();
    bool resetAfter = false; // The reset gate then acts after the product, which has its own bias.
};

struct GruWeights {
    poplar::Tensor inputWeights, outputWeights, biases;
};

inline poplar::Tensor createInput(poplar::Graph &graph, const GruParams &how, IPUSIM_CREATING) {
    return how.rnn.ipusimCreateInput(graph, name);
}

inline poplar::Tensor createInitialState(poplar::Graph &graph, const GruParams &how,
                                         IPUSIM_CREATING) {
    return how.rnn.ipusimCreate(graph, {how.rnn.batchSize}, name);
}

inline GruWeights createWeights(poplar::Graph &graph, const GruParams &how, IPUSIM_CREATING) {
    const std::size_t gates = BASIC_GRU_CELL_NUM_UNITS;
    std::vector<std::size_t> biases = {gates};
    if (how.resetAfter)
        biases.push_back(2);
    return {how.rnn.ipusimCreateWeights(graph, gates, 0, {name, "inputWeights"}),
            how.rnn.ipusimCreateWeights(graph, gates, 1, {name, "outputWeights"}),
            how.rnn.ipusimCreate(graph, biases, {name, "biases"})};
}

inline poplar::Tensor gruFwd(poplar::Graph &graph, const GruParams &how,
                             const poplar::Tensor &state, const poplar::Tensor &in,
                             const GruWeights &weights, std::nullptr_t /* intermediates */,
                             IPUSIM_STEP, IPUSIM_PLANNING) {
    poplar::detail::ignore("popnn", options);
    return poplar::detail::operate(
        "popnn.gruFwd", graph, in, state,
        poplar::detail::list(weights.inputWeights, weights.outputWeights, weights.biases),
        how.cellOrder, how.resetAfter, how.outputFullSequence, program.ipusimWritable(), name);
}

} // namespace gru
} // namespace popnn
