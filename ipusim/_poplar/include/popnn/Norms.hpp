// Holds what the headers of the four norms share. `ipusim/norm.inc` has most of their functions.
#pragma once

#include <popops/ScaledAdd.hpp>

// These end the parameters of a function that takes sums. Whatever the program asks for, sums are
// in single precision, and a variance is measured from the mean.
// clang-format off
#define IPUSIM_PARTIALS \
    const poplar::Type & = poplar::FLOAT, const poplar::DebugContext &name = {}, IPUSIM_OPTIONS
#define IPUSIM_SUMMING poplar::program::Sequence &program, IPUSIM_PARTIALS
#define IPUSIM_STATISTICS bool unbiased, bool /* stable */ = false, IPUSIM_PARTIALS
// clang-format on

namespace popnn {

inline poplar::Tensor createNormGamma(poplar::Graph &graph, const poplar::Tensor &x,
                                      const poplar::DebugContext &name = "gamma") {
    return graph.addVariable(x.elementType(), {x.dim(1)}, poplar::VariableMappingMethod::LINEAR,
                             name);
}

inline poplar::Tensor createNormBeta(poplar::Graph &graph, const poplar::Tensor &x,
                                     const poplar::DebugContext &name = "beta") {
    return createNormGamma(graph, x, name);
}

inline std::pair<poplar::Tensor, poplar::Tensor>
createNormParams(poplar::Graph &graph, const poplar::Tensor &x,
                 const poplar::DebugContext &name = {}) {
    return {createNormGamma(graph, x, {name, "gamma"}), createNormBeta(graph, x, {name, "beta"})};
}

} // namespace popnn
