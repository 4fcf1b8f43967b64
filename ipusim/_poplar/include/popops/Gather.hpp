#pragma once
#include <ipusim/library.hpp>

namespace popops {

// The layout of a table needs no limit.
struct GatherParams {
    GatherParams(std::size_t /* maxElementsPerTile */ = 0) {}
};

// Returns a tensor that has the axes of `indices` in place of the table's `axis`.
inline poplar::Tensor gather(poplar::Graph &graph, const poplar::Tensor &table,
                             const poplar::Tensor &indices, unsigned axis,
                             poplar::program::Sequence &program, GatherParams,
                             const poplar::DebugContext &name = {}, IPUSIM_OPTIONS) {
    poplar::detail::ignore("popops", options);
    const poplar::Tensor rows =
        poplar::detail::operate("ops.gather", graph, table.dimRoll(axis), indices.flatten(),
                                program.ipusimWritable(), name);
    return rows.dimRoll(0, axis).reshapePartial(axis, axis + 1, indices.shape());
}

} // namespace popops
