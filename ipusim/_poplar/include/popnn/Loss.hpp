#pragma once
#include <ipusim/library.hpp>

namespace popnn {

enum LossType { SUM_SQUARED_LOSS, CROSS_ENTROPY_LOSS };

inline poplar::program::Program calcAccuracy(poplar::Graph &graph, const poplar::Tensor &outputs,
                                             const poplar::Tensor &expected,
                                             const poplar::Tensor &numCorrect,
                                             const poplar::DebugContext &name = {}) {
    poplar::program::Sequence program;
    poplar::detail::post("popnn.calcAccuracy", graph, outputs, expected, numCorrect,
                         program.ipusimWritable(), name);
    return program;
}

inline poplar::program::Program calcLoss(poplar::Graph &graph, const poplar::Tensor &outputs,
                                         const poplar::Tensor &expected, const poplar::Tensor &loss,
                                         const poplar::Tensor &deltas, LossType type,
                                         const poplar::DebugContext &name = {}) {
    poplar::program::Sequence program;
    poplar::detail::post("popnn.calcLoss", graph, outputs, expected, loss, deltas,
                         type == CROSS_ENTROPY_LOSS, program.ipusimWritable(), name);
    return program;
}

inline poplar::program::Program calcLoss(poplar::Graph &graph, const poplar::Tensor &outputs,
                                         const poplar::Tensor &expected, const poplar::Tensor &loss,
                                         const poplar::Tensor &deltas,
                                         const poplar::Tensor &numCorrect, LossType type,
                                         const poplar::DebugContext &name = {}) {
    return poplar::program::Sequence{calcLoss(graph, outputs, expected, loss, deltas, type, name),
                                     calcAccuracy(graph, outputs, expected, numCorrect, name)};
}

inline poplar::Tensor argMax(poplar::Graph &graph, const poplar::Tensor &rows, IPUSIM_STEP) {
    return poplar::detail::operate("ops.argmax", graph, rows, 1, program.ipusimWritable(), name)
        .reinterpret(poplar::UNSIGNED_INT);
}

inline poplar::Tensor argMin(poplar::Graph &graph, const poplar::Tensor &rows, IPUSIM_STEP) {
    return poplar::detail::operate("ops.argmin", graph, rows, 1, program.ipusimWritable(), name)
        .reinterpret(poplar::UNSIGNED_INT);
}

// Returns [batch, 1, k], largest first, and sets `indices` to a tensor of that shape.
inline poplar::Tensor topK(poplar::Graph &graph, const poplar::Tensor &rows,
                           poplar::Tensor &indices, unsigned k, bool /* sort */, IPUSIM_STEP) {
    const auto found =
        poplar::detail::operatePair("ops.top_k", graph, rows, k, program.ipusimWritable(), name);
    indices = found.second.reinterpret(poplar::UNSIGNED_INT).expand({1});
    return found.first.expand({1});
}

} // namespace popnn
