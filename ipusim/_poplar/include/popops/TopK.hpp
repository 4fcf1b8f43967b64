#pragma once
#include <ipusim/library.hpp>

namespace popops {

enum class SortOrder { NONE, ASCENDING, DESCENDING };

struct TopKParams {
    TopKParams(unsigned k, bool largest, SortOrder sortOrder)
        : k(k), largest(largest), sortOrder(sortOrder) {}

    unsigned k;
    bool largest;
    SortOrder sortOrder;
};

// Returns the chosen values along the last axis, and their indices.
inline std::pair<poplar::Tensor, poplar::Tensor>
topKWithPermutation(poplar::Graph &graph, poplar::program::Sequence &program,
                    const poplar::Tensor &x, const TopKParams &how,
                    const poplar::DebugContext &name = {}) {
    return poplar::detail::operatePair("popops.topK", graph, x, how.k, how.largest,
                                       how.sortOrder == SortOrder::ASCENDING,
                                       program.ipusimWritable(), name);
}

inline poplar::Tensor topK(poplar::Graph &graph, poplar::program::Sequence &program,
                           const poplar::Tensor &x, const TopKParams &how,
                           const poplar::DebugContext &name = {}) {
    return topKWithPermutation(graph, program, x, how, name).first;
}

} // namespace popops
