#pragma once
#include <popnn/Norms.hpp>

namespace popnn {
namespace gn {

// Returns the mean and the inverse deviation of each group of each sample.
inline std::pair<poplar::Tensor, poplar::Tensor>
groupNormStatistics(poplar::Graph &graph, const poplar::Tensor &x, float epsilon,
                    poplar::program::Sequence &program, unsigned groups, IPUSIM_STATISTICS) {
    return poplar::detail::operatePair("norm.statistics", graph, x, groups, epsilon, unbiased,
                                       program.ipusimWritable(), name, options);
}

#define IPUSIM_NORM(rest) groupNorm##rest
#define IPUSIM_PER_SAMPLE true
#include <ipusim/norm.inc>

} // namespace gn
} // namespace popnn
