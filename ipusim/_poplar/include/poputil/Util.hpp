#pragma once
#include <ipusim/library.hpp>

namespace poputil {

inline poplar::Tensor duplicate(poplar::Graph &graph, const poplar::Tensor &tensor, IPUSIM_STEP) {
    const poplar::Tensor copy = graph.clone(tensor, name);
    program.add(poplar::program::Copy(tensor, copy, false, name));
    return copy;
}

} // namespace poputil
