#pragma once
#include <ipusim/library.hpp>

namespace popops {

inline poplar::Tensor sort(poplar::Graph &graph, const poplar::Tensor &tensor, unsigned axis,
                           IPUSIM_STEP) {
    return poplar::detail::operate("ops.sort", graph, tensor, axis, program.ipusimWritable(), name);
}

inline void sortInPlace(poplar::Graph &graph, const poplar::Tensor &tensor, unsigned axis,
                        IPUSIM_STEP) {
    program.add(poplar::program::Copy(sort(graph, tensor, axis, program, name), tensor));
}

} // namespace popops
