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

inline poplar::Graph::TileToTensorMapping calcLinearTileMapping(const poplar::Graph &graph,
                                                                const poplar::Tensor &tensor) {
    const auto rows = poplar::detail::numbers("poputil.linearShares", graph, tensor);
    poplar::Graph::TileToTensorMapping mapping(graph.getTarget().getNumTiles());
    for (std::size_t tile = 0; 2 * tile < rows.size(); tile++)
        mapping[tile].emplace_back(rows[2 * tile], rows[2 * tile + 1]);
    return mapping;
}

// Each element goes to the tile of `ipu` that has the same number within its IPU.
inline poplar::Tensor cloneToIpu(poplar::Graph &graph, const poplar::Tensor &tensor, unsigned ipu,
                                 const poplar::DebugContext &name = {},
                                 poplar::TensorCloneMethod = {}) {
    return poplar::detail::operate("poputil.cloneToIpu", graph, tensor, ipu, name);
}

inline poplar::Tensor copyToIpu(poplar::Graph &graph, const poplar::Tensor &tensor,
                                poplar::program::Sequence &program, unsigned ipu,
                                const poplar::DebugContext &name = {},
                                poplar::TensorCloneMethod = {}) {
    const poplar::Tensor copy = cloneToIpu(graph, tensor, ipu, name);
    program.add(poplar::program::Copy(tensor, copy, false, name));
    return copy;
}

} // namespace poputil
