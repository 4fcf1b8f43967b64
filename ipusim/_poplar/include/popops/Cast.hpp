#pragma once
#include <ipusim/library.hpp>

namespace popops {

inline poplar::Tensor cast(poplar::Graph &graph, const poplar::Tensor &tensor,
                           const poplar::Type &type, IPUSIM_STEP) {
    return poplar::detail::operate("ops.cast", graph, tensor, type, program.ipusimWritable(), name);
}

inline void castWithOutput(poplar::Graph &graph, const poplar::Tensor &tensor,
                           const poplar::Tensor &out, IPUSIM_STEP) {
    program.add(poplar::program::Copy(cast(graph, tensor, out.elementType(), program, name), out));
}

inline poplar::program::Program cast(poplar::Graph &graph, const poplar::Tensor &tensor,
                                     const poplar::Tensor &out,
                                     const poplar::DebugContext &name = {}) {
    poplar::program::Sequence program;
    castWithOutput(graph, tensor, out, program, name);
    return program;
}

} // namespace popops
