#pragma once
#include <poplin/Convolution.hpp>

namespace poplin {

// Describes the convolution that takes a gradient back, given the weights transposed and flipped.
inline ConvParams getGradientParams(const ConvParams &forward) {
    ConvParams back = forward;
    back.inputFieldShape = forward.getOutputFieldShape();
    std::swap(back.inputChannelsPerConvGroup, back.outputChannelsPerConvGroup);
    std::swap(back.inputTransform.dilation, back.outputTransform.stride);
    back.outputTransform.truncationLower = forward.inputTransform.paddingLower;
    back.outputTransform.truncationUpper = forward.inputTransform.paddingUpper;
    const auto padding = poplar::detail::numbers("poplin.gradientPadding", forward.ipusimAxes());
    back.inputTransform.paddingLower.assign(padding.begin(), padding.begin() + 2);
    back.inputTransform.paddingUpper.assign(padding.begin() + 2, padding.end());
    return back;
}

} // namespace poplin
