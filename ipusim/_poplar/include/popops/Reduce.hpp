#pragma once
#include <ipusim/library.hpp>

namespace popops {

enum class Operation { ADD, MUL, MIN, MAX, LOGICAL_AND, LOGICAL_OR, SQUARE_ADD };

struct ReduceParams {
    ReduceParams(Operation op = Operation::ADD, bool update = false, poplar::Tensor scale = {})
        : op(op), update(update), scale(std::move(scale)) {}

    Operation op;
    bool update;
    poplar::Tensor scale;
};

inline poplar::Tensor reduce(poplar::Graph &graph, const poplar::Tensor &in,
                             const poplar::Type &type, const std::vector<std::size_t> &axes,
                             const ReduceParams &how, IPUSIM_STEP, IPUSIM_OPTIONS) {
    return poplar::detail::operate("popops.reduce", graph, in, type, axes,
                                   poplar::detail::list(how.op, how.update, how.scale),
                                   program.ipusimWritable(), name, options);
}

inline poplar::Tensor reduce(poplar::Graph &graph, const poplar::Tensor &in,
                             const std::vector<std::size_t> &axes, const ReduceParams &how,
                             IPUSIM_STEP, IPUSIM_OPTIONS) {
    return reduce(graph, in, in.elementType(), axes, how, program, name, options);
}

inline void reduceWithOutput(poplar::Graph &graph, const poplar::Tensor &in,
                             const poplar::Tensor &out, const std::vector<std::size_t> &axes,
                             const ReduceParams &how, IPUSIM_STEP, IPUSIM_OPTIONS) {
    poplar::detail::post("popops.reduce", graph, in, out, axes,
                         poplar::detail::list(how.op, how.update, how.scale),
                         program.ipusimWritable(), name, options);
}

// Appends one compute set, which stands for all the steps of the reduction.
inline void reduceWithOutput(poplar::Graph &graph, const poplar::Tensor &in,
                             const poplar::Tensor &out, const std::vector<std::size_t> &axes,
                             const ReduceParams &how, std::vector<poplar::ComputeSet> &computeSets,
                             const poplar::DebugContext &name = {}, IPUSIM_OPTIONS) {
    poplar::program::Sequence steps;
    reduceWithOutput(graph, in, out, axes, how, steps, name, options);
    computeSets.emplace_back(steps.ipusimHandle());
}

} // namespace popops
