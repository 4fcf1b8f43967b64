#pragma once
#include <ipusim/library.hpp>

namespace popops {

inline poplar::Tensor allTrue(poplar::Graph &graph, const poplar::Tensor &tensor, IPUSIM_STEP) {
    return poplar::detail::operate("popops.allTrue", graph, tensor, program.ipusimWritable(), name);
}

} // namespace popops
