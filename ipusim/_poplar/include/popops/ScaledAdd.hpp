#pragma once
#include <popops/Fill.hpp>

namespace popops {

inline void scaledAddTo(poplar::Graph &graph, const poplar::Tensor &a, const poplar::Tensor &b,
                        const poplar::detail::Operand &scale, IPUSIM_STEP, IPUSIM_OPTIONS) {
    poplar::detail::ignore("popops", options);
    poplar::detail::post("popops.scaledAdd", graph, a, b, scale.encoded, 1,
                         program.ipusimWritable(), name);
}

// Sets a to aScale * a + bScale * b.
inline void scaledAddTo(poplar::Graph &graph, const poplar::Tensor &a,
                        const poplar::detail::Operand &aScale, const poplar::Tensor &b,
                        const poplar::detail::Operand &bScale, IPUSIM_STEP, IPUSIM_OPTIONS) {
    const poplar::Tensor sum = graph.clone(a, name);
    zero(graph, sum, program, name);
    scaledAddTo(graph, sum, a, aScale, program, name, options);
    scaledAddTo(graph, sum, b, bScale, program, name);
    program.add(poplar::program::Copy(sum, a, false, name));
}

inline void scaledSubtractFrom(poplar::Graph &graph, const poplar::Tensor &a,
                               const poplar::Tensor &b, const poplar::detail::Operand &scale,
                               IPUSIM_STEP, IPUSIM_OPTIONS) {
    poplar::detail::ignore("popops", options);
    poplar::detail::post("popops.scaledAdd", graph, a, b, scale.encoded, -1,
                         program.ipusimWritable(), name);
}

} // namespace popops
