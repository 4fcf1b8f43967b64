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

    std::size_t getNumFieldDims() const { return inputFieldShape.size(); }

    poplar::detail::Message ipusimWindows() const {
        return poplar::detail::list(poolingType, kernelShape, stride, inputTruncationOrPaddingLower,
                                    inputTruncationOrPaddingUpper);
    }
};

inline poplar::Tensor pool(poplar::Graph &graph, const PoolParams &how, const poplar::Tensor &in,
                           IPUSIM_STEP, IPUSIM_OPTIONS) {
    poplar::detail::ignore("popnn", options);
    return poplar::detail::operate("popnn.pool", graph, in, how.ipusimWindows(),
                                   program.ipusimWritable(), name);
}

// With `useScaledGradient`, elements that tie for a maximum share its gradient.
inline poplar::Tensor poolInputGradient(poplar::Graph &graph, const PoolParams &how,
                                        const poplar::Tensor &in,
                                        const poplar::Tensor & /* pooled */,
                                        const poplar::Tensor &gradient, bool useScaledGradient,
                                        IPUSIM_STEP, IPUSIM_OPTIONS) {
    poplar::detail::ignore("popnn", options);
    return poplar::detail::operate("popnn.poolInputGradient", graph, in, gradient,
                                   how.ipusimWindows(), useScaledGradient, program.ipusimWritable(),
                                   name);
}

// The gradient of an average or a sum needs only the input's shape.
inline poplar::Tensor poolInputGradient(poplar::Graph &graph, const PoolParams &how,
                                        unsigned /* fwdChansPerGroup */,
                                        const poplar::Tensor &gradient, IPUSIM_STEP,
                                        IPUSIM_OPTIONS) {
    poplar::detail::ignore("popnn", options);
    return poplar::detail::operate("popnn.poolInputGradient", graph, how.inputFieldShape, gradient,
                                   how.ipusimWindows(), false, program.ipusimWritable(), name);
}

} // namespace pooling

} // namespace popnn
