#pragma once
#include <ipusim/library.hpp>

namespace popops {

// Returns a view, whose border is a constant. A negative amount cuts elements off.
inline poplar::Tensor pad(poplar::Graph &graph, const poplar::Tensor &tensor,
                          const std::vector<std::ptrdiff_t> &lower,
                          const std::vector<std::ptrdiff_t> &upper,
                          const poplar::detail::Operand &value = 0) {
    return poplar::detail::operate("popops.pad", graph, tensor, lower, upper, value.encoded);
}

} // namespace popops
