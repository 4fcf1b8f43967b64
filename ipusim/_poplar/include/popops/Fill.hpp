#pragma once
#include <ipusim/library.hpp>

namespace popops {

template <class Value>
void fill(poplar::Graph &graph, const poplar::Tensor &tensor, poplar::program::Sequence &program,
          Value value, const poplar::DebugContext &name = {}) {
    poplar::detail::post("ops.fill", graph, tensor, value, program.ipusimWritable(), name);
}

inline void zero(poplar::Graph &graph, const poplar::Tensor &tensor, IPUSIM_STEP) {
    fill(graph, tensor, program, 0, name);
}

} // namespace popops
