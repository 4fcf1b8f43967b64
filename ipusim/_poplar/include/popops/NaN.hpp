#pragma once
#include <popops/ElementWise.hpp>
#include <popops/Reduce.hpp>

namespace popops {

inline poplar::Tensor hasNaN(poplar::Graph &graph, const poplar::Tensor &x, IPUSIM_STEP) {
    const auto found = map(graph, expr::IsNaN(expr::_1), {x.flatten()}, program, name);
    return reduce(graph, found, {0}, Operation::LOGICAL_OR, program, name);
}

inline poplar::Tensor hasNaNOrInf(poplar::Graph &graph, const poplar::Tensor &x, IPUSIM_STEP) {
    const auto found = map(graph, !expr::IsFinite(expr::_1), {x.flatten()}, program, name);
    return reduce(graph, found, {0}, Operation::LOGICAL_OR, program, name);
}

} // namespace popops
