#pragma once
#include <ipusim/library.hpp>

namespace popops {

inline void encodeOneHot(poplar::Graph &graph, const poplar::Tensor &indices,
                         const poplar::Tensor &encoded, IPUSIM_STEP) {
    poplar::detail::post("popops.encodeOneHot", graph, indices, encoded, program.ipusimWritable(),
                         name);
}

inline void iota(poplar::Graph &graph, const poplar::Tensor &tensor, std::int64_t first,
                 IPUSIM_STEP) {
    poplar::detail::post("popops.iota", graph, tensor, first, program.ipusimWritable(), name);
}

} // namespace popops
