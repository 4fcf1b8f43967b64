// Describes a convolution along two axes. Each transform has a value for each axis.
#pragma once

#include <ipusim/library.hpp>

namespace poplin {

struct ConvParams {
    ConvParams(poplar::Type inputType, poplar::Type outputType, std::size_t batchSize,
               const std::vector<std::size_t> &inputFieldShape,
               const std::vector<std::size_t> &kernelShape, std::size_t inputChannels,
               std::size_t outputChannels, std::size_t groups)
        : inputType(inputType), outputType(outputType), batchSize(batchSize),
          inputFieldShape(inputFieldShape), kernelShape(kernelShape),
          inputChannelsPerConvGroup(inputChannels), outputChannelsPerConvGroup(outputChannels),
          numConvGroups(groups) {}
    ConvParams(poplar::Type type, std::size_t batchSize,
               const std::vector<std::size_t> &inputFieldShape,
               const std::vector<std::size_t> &kernelShape, std::size_t inputChannels,
               std::size_t outputChannels, std::size_t groups)
        : ConvParams(type, type, batchSize, inputFieldShape, kernelShape, inputChannels,
                     outputChannels, groups) {}

    std::size_t getBatchSize() const { return batchSize; }
    std::size_t getNumConvGroups() const { return numConvGroups; }
    std::size_t getNumInputChans() const { return numConvGroups * inputChannelsPerConvGroup; }
    std::size_t getNumOutputChans() const { return numConvGroups * outputChannelsPerConvGroup; }
    std::size_t getNumFieldDims() const { return inputFieldShape.size(); }
    std::size_t getOutputSize(unsigned axis) const { return getOutputFieldShape().at(axis); }
    std::vector<std::size_t> getOutputFieldShape() const {
        const auto lengths = poplar::detail::numbers("poplin.outputFieldShape", ipusimAxes());
        return {lengths.begin(), lengths.end()};
    }

    // Lists the fields of `_Axis` in `ipusim/_poplar/libraries/poplin.py`.
    poplar::detail::Message ipusimAxes() const {
        return poplar::detail::list(inputFieldShape, kernelShape, inputTransform.dilation,
                                    inputTransform.paddingLower, inputTransform.paddingUpper,
                                    kernelTransform.dilation, outputTransform.truncationLower,
                                    outputTransform.truncationUpper, outputTransform.stride);
    }

    poplar::Type inputType, outputType;
    std::size_t batchSize;
    std::vector<std::size_t> inputFieldShape, kernelShape;
    std::size_t inputChannelsPerConvGroup, outputChannelsPerConvGroup, numConvGroups;
    struct {
        std::vector<unsigned> dilation{1, 1}, paddingLower{0, 0}, paddingUpper{0, 0};
    } inputTransform;
    struct {
        std::vector<unsigned> dilation{1, 1};
    } kernelTransform;
    struct {
        std::vector<unsigned> truncationLower{0, 0}, truncationUpper{0, 0}, stride{1, 1};
    } outputTransform;
};

} // namespace poplin
