#pragma once
#include <popnn/Norms.hpp>

namespace popnn {
namespace ln {

// Returns the mean and the inverse deviation of each sample.
inline std::pair<poplar::Tensor, poplar::Tensor>
layerNormStatistics(poplar::Graph &graph, const poplar::Tensor &x, float epsilon,
                    poplar::program::Sequence &program, IPUSIM_STATISTICS) {
    return poplar::detail::operatePair("norm.statistics", graph, x, 1, epsilon, unbiased,
                                       program.ipusimWritable(), name, options);
}

#define IPUSIM_NORM(rest) layerNorm##rest
#define IPUSIM_PER_SAMPLE true
#include <ipusim/norm.inc>

} // namespace ln
} // namespace popnn
