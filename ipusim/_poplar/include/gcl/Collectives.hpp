#pragma once
#include <ipusim/library.hpp>

namespace gcl {

enum class CollectiveOperator { ADD, MUL, MIN, MAX, LOGICAL_AND, LOGICAL_OR, SQUARE_ADD };

inline poplar::Tensor allReduceCrossReplica(poplar::Graph &graph, const poplar::Tensor &data,
                                            CollectiveOperator op, IPUSIM_STEP) {
    return poplar::detail::operate("gcl.reduce", graph, "all_reduce", data, op,
                                   program.ipusimWritable(), name);
}

inline poplar::Tensor reduceScatterCrossReplica(poplar::Graph &graph, const poplar::Tensor &data,
                                                CollectiveOperator op, IPUSIM_STEP) {
    return poplar::detail::operate("gcl.reduce", graph, "reduce_scatter", data.flatten(), op,
                                   program.ipusimWritable(), name);
}

inline poplar::Tensor allGatherCrossReplica(poplar::Graph &graph, const poplar::Tensor &data,
                                            IPUSIM_STEP) {
    return poplar::detail::operate("ops.all_gather", graph, data, program.ipusimWritable(), name);
}

} // namespace gcl
