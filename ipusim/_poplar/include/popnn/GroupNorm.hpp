#pragma once
#include <ipusim/library.hpp>

namespace popnn {

namespace gn {

// Returns the mean and the inverse deviation of each group of each sample.
inline std::pair<poplar::Tensor, poplar::Tensor>
groupNormStatistics(poplar::Graph &graph, const poplar::Tensor &x, float epsilon,
                    poplar::program::Sequence &program, unsigned groups, bool unbiased,
                    bool /* stable */ = false, const poplar::Type & /* partials */ = poplar::FLOAT,
                    const poplar::DebugContext &name = {},
                    const poplar::OptionFlags &options = {}) {
    return poplar::detail::operatePair("popnn.groupNormStatistics", graph, x, groups, epsilon,
                                       unbiased, program.ipusimWritable(), name, options);
}

// Returns the result, and the whitened input.
inline std::pair<poplar::Tensor, poplar::Tensor>
groupNormalise(poplar::Graph &graph, const poplar::Tensor &x, const poplar::Tensor &gamma,
               const poplar::Tensor &beta, const poplar::Tensor &mean,
               const poplar::Tensor &invStdDev, IPUSIM_STEP,
               const poplar::OptionFlags &options = {}) {
    return poplar::detail::operatePair("popnn.groupNormalise", graph, x,
                                       poplar::detail::list(gamma, beta, mean, invStdDev),
                                       program.ipusimWritable(), name, options);
}

} // namespace gn

} // namespace popnn
