#pragma once
#include <ipusim/library.hpp>

namespace popops {

// The layout of a table needs no plan.
struct SlicePlan {};

namespace embedding {

inline SlicePlan plan(const poplar::Graph &, const poplar::Type &, std::size_t /* rows */,
                      std::size_t /* columns */, const std::vector<std::size_t> & /* lookups */,
                      const poplar::OptionFlags &options) {
    poplar::detail::ignore("popops", options);
    return {};
}

} // namespace embedding

inline poplar::Tensor createSliceableTensor(poplar::Graph &graph, const poplar::Type &type,
                                            const std::vector<std::size_t> &shape,
                                            const std::vector<std::size_t> &axes,
                                            const std::vector<std::size_t> & /* sizes */,
                                            std::size_t /* minGrainSize */ = 0,
                                            const poplar::DebugContext &name = {}) {
    const poplar::Tensor tensor = graph.addVariable(type, shape, name);
    const bool isTable = axes.size() == 1 && axes[0] == 0;
    poplar::detail::post(isTable ? "ops.map_tensor_for_gather" : "ops.map_tensor_linearly", graph,
                         tensor);
    return tensor;
}

inline poplar::Tensor createSliceableTensor(poplar::Graph &graph, const poplar::Type &type,
                                            const std::vector<std::size_t> &shape,
                                            const std::vector<std::size_t> &axes,
                                            const std::vector<std::size_t> &sizes,
                                            const SlicePlan &, const poplar::OptionFlags &,
                                            const poplar::DebugContext &name = {}) {
    return createSliceableTensor(graph, type, shape, axes, sizes, 0, name);
}

inline poplar::Tensor createIndicesTensor(poplar::Graph &graph,
                                          const std::vector<std::size_t> &axes, std::size_t count,
                                          const SlicePlan &, const poplar::OptionFlags &,
                                          const poplar::DebugContext &name = {}) {
    return graph.addVariable(poplar::UNSIGNED_INT, {count, axes.size()},
                             poplar::VariableMappingMethod::LINEAR, name);
}

inline poplar::Tensor dynamicSlice(poplar::Graph &graph, const poplar::Tensor &tensor,
                                   const poplar::Tensor &offset,
                                   const std::vector<std::size_t> &axes,
                                   const std::vector<std::size_t> &sizes, IPUSIM_STEP,
                                   IPUSIM_OPTIONS) {
    poplar::detail::ignore("popops", options);
    return poplar::detail::operate("ops.dynamic_slice", graph, tensor, offset, axes, sizes,
                                   program.ipusimWritable(), name);
}

inline void dynamicUpdate(poplar::Graph &graph, const poplar::Tensor &tensor,
                          const poplar::Tensor &update, const poplar::Tensor &offset,
                          const std::vector<std::size_t> &axes,
                          const std::vector<std::size_t> & /* sizes */, IPUSIM_STEP,
                          IPUSIM_OPTIONS) {
    poplar::detail::ignore("popops", options);
    poplar::detail::post("ops.dynamic_update", graph, tensor, update, offset, axes,
                         program.ipusimWritable(), name);
}

inline poplar::Tensor
multiSlice(poplar::Graph &graph, const poplar::Tensor &table, const poplar::Tensor &offsets,
           const std::vector<std::size_t> &axes, const std::vector<std::size_t> &sizes,
           poplar::program::Sequence &program, const SlicePlan &,
           const poplar::OptionFlags &options, const poplar::DebugContext &name = {}) {
    poplar::detail::ignore("popops", options);
    return poplar::detail::operate("popops.multiSlice", graph, table, offsets, axes, sizes,
                                   program.ipusimWritable(), name);
}

inline void multiUpdateAdd(poplar::Graph &graph, const poplar::Tensor &table,
                           const poplar::Tensor &updates, const poplar::Tensor &offsets,
                           const poplar::Tensor &scale, const std::vector<std::size_t> &axes,
                           const std::vector<std::size_t> &sizes,
                           poplar::program::Sequence &program, const SlicePlan &,
                           const poplar::OptionFlags &options,
                           const poplar::DebugContext &name = {}) {
    poplar::detail::ignore("popops", options);
    poplar::detail::post("popops.multiUpdateAdd", graph, table, updates, offsets, scale, axes,
                         sizes, program.ipusimWritable(), name);
}

} // namespace popops
