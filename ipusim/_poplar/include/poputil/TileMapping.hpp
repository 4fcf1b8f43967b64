#pragma once
#include <ipusim/library.hpp>

namespace poputil {

inline void mapTensorLinearly(poplar::Graph &graph, const poplar::Tensor &tensor) {
    poplar::detail::post("ops.map_tensor_linearly", graph, tensor);
}

inline void mapTensorLinearly(poplar::Graph &graph, const poplar::Tensor &tensor,
                              unsigned minElementsPerTile, unsigned grainSize) {
    poplar::detail::post("ops.map_tensor_linearly", graph, tensor, std::max(minElementsPerTile, 1u),
                         grainSize);
}

} // namespace poputil
