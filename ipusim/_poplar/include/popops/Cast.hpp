#pragma once
#include <ipusim/library.hpp>

namespace popops {

inline poplar::Tensor cast(poplar::Graph &graph, const poplar::Tensor &tensor,
                           const poplar::Type &type, IPUSIM_STEP) {
    return poplar::detail::operate("ops.cast", graph, tensor, type, program.ipusimWritable(), name);
}

} // namespace popops
