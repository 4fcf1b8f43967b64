#pragma once
#include <popnn/Rnn.hpp>
#include <popops/Zero.hpp>

enum BasicLstmCellUnit {
    BASIC_LSTM_CELL_FORGET_GATE,
    BASIC_LSTM_CELL_INPUT_GATE,
    BASIC_LSTM_CELL_CANDIDATE,
    BASIC_LSTM_CELL_OUTPUT_GATE,
    BASIC_LSTM_CELL_NUM_UNITS
};

namespace popnn {
namespace lstm {

inline std::vector<BasicLstmCellUnit> getDefaultBasicLstmCellOrder() {
    return {BASIC_LSTM_CELL_FORGET_GATE, BASIC_LSTM_CELL_INPUT_GATE, BASIC_LSTM_CELL_CANDIDATE,
            BASIC_LSTM_CELL_OUTPUT_GATE};
}

struct LstmParams {
    LstmParams(poplar::Type dataType, std::size_t batchSize, std::size_t timeSteps,
               const std::vector<std::size_t> &layerSizes)
        : rnn(dataType, batchSize, timeSteps, layerSizes) {}

    rnn::RnnParams rnn;
    bool outputFullSequence = true;
    std::vector<BasicLstmCellUnit> cellOrder = getDefaultBasicLstmCellOrder();
};

struct LstmState {
    poplar::Tensor output, cellState;
};

struct LstmWeights {
    poplar::Tensor inputWeights, outputWeights, biases;
};

inline poplar::Tensor createInput(poplar::Graph &graph, const LstmParams &how, IPUSIM_CREATING) {
    return how.rnn.ipusimCreateInput(graph, name);
}

inline LstmState createInitialState(poplar::Graph &graph, const LstmParams &how, IPUSIM_CREATING) {
    return {how.rnn.ipusimCreate(graph, {how.rnn.batchSize}, {name, "output"}),
            how.rnn.ipusimCreate(graph, {how.rnn.batchSize}, {name, "cellState"})};
}

inline void zeroInitialState(poplar::Graph &graph, const LstmState &state, IPUSIM_STEP) {
    popops::zero(graph, concat(state.output, state.cellState), program, name);
}

inline LstmWeights createWeights(poplar::Graph &graph, const LstmParams &how, IPUSIM_CREATING) {
    const std::size_t gates = BASIC_LSTM_CELL_NUM_UNITS;
    return {how.rnn.ipusimCreateWeights(graph, gates, 0, {name, "inputWeights"}),
            how.rnn.ipusimCreateWeights(graph, gates, 1, {name, "outputWeights"}),
            how.rnn.ipusimCreate(graph, {gates}, {name, "biases"})};
}

// Returns the output, and the last cell state.
inline std::pair<poplar::Tensor, poplar::Tensor>
lstmFwd(poplar::Graph &graph, const LstmParams &how, const LstmState &state,
        const poplar::Tensor &in, const LstmWeights &weights, std::nullptr_t /* intermediates */,
        IPUSIM_STEP, IPUSIM_PLANNING) {
    poplar::detail::ignore("popnn", options);
    return poplar::detail::operatePair(
        "popnn.lstmFwd", graph, in, poplar::detail::list(state.output, state.cellState),
        poplar::detail::list(weights.inputWeights, weights.outputWeights, weights.biases),
        how.cellOrder, how.outputFullSequence, program.ipusimWritable(), name);
}

} // namespace lstm
} // namespace popnn
