#pragma once
#include <ipusim/library.hpp>

namespace popnn {

namespace bn {

// Returns each channel's mean, and the reciprocal of its deviation.
inline std::pair<poplar::Tensor, poplar::Tensor>
batchNormStatistics(poplar::Graph &graph, const poplar::Tensor &x, float epsilon,
                    poplar::program::Sequence &program, bool unbiased, bool /* stable */ = false,
                    const poplar::Type & /* partials */ = poplar::FLOAT,
                    const poplar::DebugContext &name = {}) {
    return poplar::detail::operatePair("popnn.batchNormStatistics", graph, x, epsilon, unbiased,
                                       program.ipusimWritable(), name);
}

// Returns the result, and the whitened input.
inline std::pair<poplar::Tensor, poplar::Tensor>
batchNormalise(poplar::Graph &graph, const poplar::Tensor &x, const poplar::Tensor &gamma,
               const poplar::Tensor &beta, const poplar::Tensor &mean,
               const poplar::Tensor &invStdDev, IPUSIM_STEP) {
    return poplar::detail::operatePair("popnn.batchNormalise", graph, x,
                                       poplar::detail::list(gamma, beta, mean, invStdDev),
                                       program.ipusimWritable(), name);
}

} // namespace bn

} // namespace popnn
