#pragma once
#include <popops/ElementWise.hpp>

namespace poprand {

// With a seed, a draw follows from it and the modifier, and leaves the generators as they were.
#define IPUSIM_DRAW poplar::Graph &graph, const poplar::Tensor *seed, std::uint32_t modifier
#define IPUSIM_FROM(...)                                                                           \
    poplar::detail::operate("poprand.draw", graph, seed ? *seed : poplar::Tensor(), modifier,      \
                            reference, type, poplar::detail::list(__VA_ARGS__),                    \
                            program.ipusimWritable(), name)

inline poplar::Tensor uniform(IPUSIM_DRAW, const poplar::Tensor &reference,
                              const poplar::Type &type, double low, double high, IPUSIM_STEP) {
    return IPUSIM_FROM("uniform", low, high);
}

inline poplar::Tensor normal(IPUSIM_DRAW, const poplar::Tensor &reference, const poplar::Type &type,
                             double mean, double deviation, IPUSIM_STEP) {
    return IPUSIM_FROM("normal", mean, deviation);
}

inline poplar::Tensor bernoulli(IPUSIM_DRAW, const poplar::Tensor &reference,
                                const poplar::Type &type, double probability, IPUSIM_STEP) {
    return IPUSIM_FROM("bernoulli", probability);
}

inline poplar::Tensor dropout(IPUSIM_DRAW, const poplar::Tensor &x,
                              const poplar::Tensor & /* reference */, double keepProbability,
                              double scale, IPUSIM_STEP) {
    using namespace popops::expr;
    const poplar::Tensor kept =
        bernoulli(graph, seed, modifier, x, x.elementType(), keepProbability, program, name);
    return popops::map(graph, Select(_1 * scale, 0, _2 != 0), {x, kept}, program, name);
}

#undef IPUSIM_DRAW
#undef IPUSIM_FROM

inline void setSeed(poplar::Graph &graph, const poplar::Tensor &seed, std::uint32_t modifier,
                    IPUSIM_STEP) {
    poplar::detail::post("poprand.setSeed", graph, seed, modifier, program.ipusimWritable(), name);
}

} // namespace poprand
