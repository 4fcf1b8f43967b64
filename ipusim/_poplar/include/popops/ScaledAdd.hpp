#pragma once
#include <ipusim/library.hpp>

namespace popops {

inline void scaledAddTo(poplar::Graph &graph, const poplar::Tensor &a, const poplar::Tensor &b,
                        const poplar::detail::Operand &scale, IPUSIM_STEP, IPUSIM_OPTIONS) {
    poplar::detail::ignore("popops", options);
    poplar::detail::post("popops.scaledAdd", graph, a, b, scale.encoded, 1,
                         program.ipusimWritable(), name);
}

inline void scaledSubtractFrom(poplar::Graph &graph, const poplar::Tensor &a,
                               const poplar::Tensor &b, const poplar::detail::Operand &scale,
                               IPUSIM_STEP, IPUSIM_OPTIONS) {
    poplar::detail::ignore("popops", options);
    poplar::detail::post("popops.scaledAdd", graph, a, b, scale.encoded, -1,
                         program.ipusimWritable(), name);
}

} // namespace popops
