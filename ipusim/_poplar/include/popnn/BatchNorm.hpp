#pragma once
#include <popnn/Norms.hpp>

namespace popnn {
namespace bn {

// Returns the mean and the inverse deviation of each channel.
inline std::pair<poplar::Tensor, poplar::Tensor>
batchNormStatistics(poplar::Graph &graph, const poplar::Tensor &x, float epsilon,
                    poplar::program::Sequence &program, IPUSIM_STATISTICS) {
    return poplar::detail::operatePair("norm.statistics", graph, x, nullptr, epsilon, unbiased,
                                       program.ipusimWritable(), name, options);
}

#define IPUSIM_NORM(rest) batchNorm##rest
#define IPUSIM_PER_SAMPLE false
#include <ipusim/norm.inc>

} // namespace bn
} // namespace popnn
