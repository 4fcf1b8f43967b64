#pragma once
#include <poplin/MatMul.hpp>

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

    poplar::Type inputType, outputType;
    std::size_t batchSize;
    std::vector<std::size_t> inputFieldShape, kernelShape;
    std::size_t inputChannelsPerConvGroup, outputChannelsPerConvGroup, numConvGroups;
    struct {
        std::vector<unsigned> paddingLower{0, 0}, paddingUpper{0, 0};
    } inputTransform;
    struct {
        std::vector<unsigned> dilation{1, 1};
    } kernelTransform;
    struct {
        std::vector<unsigned> stride{1, 1};
    } outputTransform;
};

inline poplar::Tensor createInput(poplar::Graph &graph, const ConvParams &how,
                                  const poplar::DebugContext &name = {},
                                  const poplar::OptionFlags & = {}, PlanningCache * = nullptr) {
    std::vector<std::size_t> shape = how.inputFieldShape;
    shape.insert(shape.begin(), how.batchSize);
    shape.push_back(how.numConvGroups * how.inputChannelsPerConvGroup);
    const poplar::Tensor channelsLast =
        graph.addVariable(how.inputType, shape, poplar::VariableMappingMethod::LINEAR, name);
    return channelsLast.dimRoll(channelsLast.rank() - 1, 1);
}

inline poplar::Tensor createWeights(poplar::Graph &graph, const ConvParams &how,
                                    const poplar::DebugContext &name = {},
                                    const poplar::OptionFlags & = {}, PlanningCache * = nullptr) {
    std::vector<std::size_t> shape = how.kernelShape;
    shape.insert(shape.end(), {how.inputChannelsPerConvGroup, how.numConvGroups,
                               how.outputChannelsPerConvGroup});
    const poplar::Tensor channelsLast =
        graph.addVariable(how.inputType, shape, poplar::VariableMappingMethod::LINEAR, name);
    const unsigned last = channelsLast.rank() - 1;
    return channelsLast.dimShufflePartial({last - 1, last, last - 2}, {0, 1, 2});
}

inline poplar::Tensor convolution(poplar::Graph &graph, const poplar::Tensor &in,
                                  const poplar::Tensor &weights, const ConvParams &how,
                                  bool transposeAndFlipWeights, IPUSIM_STEP,
                                  const poplar::OptionFlags &options = {},
                                  PlanningCache * = nullptr) {
    const poplar::Tensor used =
        transposeAndFlipWeights ? weights.dimRoll(2, 1).reverse(3).reverse(4) : weights;
    const auto parameters = poplar::detail::list(
        how.outputType, how.inputTransform.paddingLower, how.inputTransform.paddingUpper,
        how.kernelTransform.dilation, how.outputTransform.stride);
    return poplar::detail::operate("poplin.convolution", graph, in, used, parameters,
                                   program.ipusimWritable(), name, options);
}

} // namespace poplin
