#pragma once
#include <ipusim/library.hpp>

namespace popnn {

enum class NonLinearityType { SIGMOID, RELU, TANH, GELU, GELU_ERF, SWISH, SOFTMAX, SOFTMAX_STABLE };

inline poplar::Tensor nonLinearity(poplar::Graph &graph, NonLinearityType type,
                                   const poplar::Tensor &x, IPUSIM_STEP) {
    return poplar::detail::operate("popnn.nonLinearity", graph, type, x, program.ipusimWritable(),
                                   name);
}

inline void nonLinearityInPlace(poplar::Graph &graph, NonLinearityType type,
                                const poplar::Tensor &x, IPUSIM_STEP) {
    program.add(poplar::program::Copy(nonLinearity(graph, type, x, program, name), x));
}

// `activations` are the function's input for GELU and SWISH, and otherwise its output.
inline poplar::Tensor nonLinearityInputGradient(poplar::Graph &graph, NonLinearityType type,
                                                const poplar::Tensor &activations,
                                                const poplar::Tensor &gradient, IPUSIM_STEP) {
    return poplar::detail::operate("popnn.nonLinearityInputGradient", graph, type, activations,
                                   gradient, program.ipusimWritable(), name);
}

#define IPUSIM_NON_LINEARITY(function, TYPE)                                                       \
    inline poplar::Tensor function(poplar::Graph &graph, const poplar::Tensor &x, IPUSIM_STEP) {   \
        return nonLinearity(graph, NonLinearityType::TYPE, x, program, name);                      \
    }                                                                                              \
    inline void function##InPlace(poplar::Graph &graph, const poplar::Tensor &x, IPUSIM_STEP) {    \
        nonLinearityInPlace(graph, NonLinearityType::TYPE, x, program, name);                      \
    }
IPUSIM_NON_LINEARITY(sigmoid, SIGMOID)
IPUSIM_NON_LINEARITY(relu, RELU)
IPUSIM_NON_LINEARITY(tanh, TANH)
IPUSIM_NON_LINEARITY(gelu, GELU)
IPUSIM_NON_LINEARITY(swish, SWISH)
IPUSIM_NON_LINEARITY(softmax, SOFTMAX)
IPUSIM_NON_LINEARITY(softmaxStable, SOFTMAX_STABLE)
#undef IPUSIM_NON_LINEARITY

inline poplar::Tensor logSoftmax(poplar::Graph &graph, const poplar::Tensor &x, IPUSIM_STEP) {
    return poplar::detail::operate("ops.log_softmax", graph, x, program.ipusimWritable(), name);
}

inline void logSoftmaxInPlace(poplar::Graph &graph, const poplar::Tensor &x, IPUSIM_STEP) {
    program.add(poplar::program::Copy(logSoftmax(graph, x, program, name), x));
}

} // namespace popnn
