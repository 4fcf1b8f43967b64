#pragma once
#include <ipusim/library.hpp>

namespace popnn {

enum class PoolingType { MAX, AVG, SUM };

namespace pooling {

struct PoolParams {
    PoolingType poolingType;
    std::vector<std::size_t> inputFieldShape, kernelShape;
    std::vector<unsigned> stride;
    std::vector<int> inputTruncationOrPaddingLower, inputTruncationOrPaddingUpper;
    std::size_t numChannels, batchSize;
    poplar::Type dType;

    PoolParams(PoolingType poolingType, const std::vector<std::size_t> &inputFieldShape,
               const std::vector<std::size_t> &kernelShape, const std::vector<unsigned> &stride,
               const std::vector<int> &lower, const std::vector<int> &upper,
               std::size_t numChannels, std::size_t batchSize, poplar::Type dType)
        : poolingType(poolingType), inputFieldShape(inputFieldShape), kernelShape(kernelShape),
          stride(stride), inputTruncationOrPaddingLower(lower),
          inputTruncationOrPaddingUpper(upper), numChannels(numChannels), batchSize(batchSize),
          dType(dType) {}
};

inline poplar::Tensor pool(poplar::Graph &graph, const PoolParams &how, const poplar::Tensor &in,
                           IPUSIM_STEP) {
    const auto parameters =
        poplar::detail::list(how.poolingType, how.kernelShape, how.stride,
                             how.inputTruncationOrPaddingLower, how.inputTruncationOrPaddingUpper);
    return poplar::detail::operate("popnn.pool", graph, in, parameters, program.ipusimWritable(),
                                   name);
}

} // namespace pooling

} // namespace popnn
