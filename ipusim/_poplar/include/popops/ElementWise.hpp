// Declares the element-wise functions. Each also has the forms InPlace and WithOutput.
#pragma once

#include <popops/Expr.hpp>

#define IPUSIM_APPLY(ours, out, ...)                                                               \
    poplar::detail::operate("popops.elementWise", graph, ours, poplar::detail::list(__VA_ARGS__),  \
                            out, program.ipusimWritable(), name, options)

namespace popops {

#define IPUSIM_UNARY(function, Class, ours)                                                        \
    inline poplar::Tensor function(poplar::Graph &graph, const poplar::Tensor &a, IPUSIM_STEP,     \
                                   IPUSIM_OPTIONS) {                                               \
        return IPUSIM_APPLY(#ours, nullptr, a);                                                    \
    }                                                                                              \
    inline void function##InPlace(poplar::Graph &graph, const poplar::Tensor &a, IPUSIM_STEP,      \
                                  IPUSIM_OPTIONS) {                                                \
        IPUSIM_APPLY(#ours, a, a);                                                                 \
    }                                                                                              \
    inline void function##WithOutput(poplar::Graph &graph, const poplar::Tensor &a,                \
                                     const poplar::Tensor &out, IPUSIM_STEP, IPUSIM_OPTIONS) {     \
        IPUSIM_APPLY(#ours, out, a);                                                               \
    }
#define IPUSIM_BINARY(function, Class, ours)                                                       \
    inline poplar::Tensor function(poplar::Graph &graph, const poplar::detail::Operand &a,         \
                                   const poplar::detail::Operand &b, IPUSIM_STEP,                  \
                                   IPUSIM_OPTIONS) {                                               \
        return IPUSIM_APPLY(#ours, nullptr, a.encoded, b.encoded);                                 \
    }                                                                                              \
    inline void function##InPlace(poplar::Graph &graph, const poplar::Tensor &a,                   \
                                  const poplar::detail::Operand &b, IPUSIM_STEP, IPUSIM_OPTIONS) { \
        IPUSIM_APPLY(#ours, a, a, b.encoded);                                                      \
    }                                                                                              \
    inline void function##WithOutput(poplar::Graph &graph, const poplar::detail::Operand &a,       \
                                     const poplar::detail::Operand &b, const poplar::Tensor &out,  \
                                     IPUSIM_STEP, IPUSIM_OPTIONS) {                                \
        IPUSIM_APPLY(#ours, out, a.encoded, b.encoded);                                            \
    }
IPUSIM_UNARY_OPERATIONS(IPUSIM_UNARY)
IPUSIM_BINARY_OPERATIONS(IPUSIM_BINARY)
IPUSIM_UNARY(geluErf, , gelu)

inline poplar::Tensor select(poplar::Graph &graph, const poplar::Tensor &a, const poplar::Tensor &b,
                             const poplar::Tensor &condition, IPUSIM_STEP, IPUSIM_OPTIONS) {
    return IPUSIM_APPLY("select", nullptr, condition, a, b);
}

inline void selectInPlace(poplar::Graph &graph, const poplar::Tensor &a, const poplar::Tensor &b,
                          const poplar::Tensor &condition, IPUSIM_STEP, IPUSIM_OPTIONS) {
    IPUSIM_APPLY("select", a, condition, a, b);
}

inline poplar::Tensor clamp(poplar::Graph &graph, const poplar::Tensor &a,
                            const poplar::Tensor &low, const poplar::Tensor &high, IPUSIM_STEP,
                            IPUSIM_OPTIONS) {
    return IPUSIM_APPLY("clip", nullptr, a, low, high);
}

inline void clampInPlace(poplar::Graph &graph, const poplar::Tensor &a, const poplar::Tensor &low,
                         const poplar::Tensor &high, IPUSIM_STEP, IPUSIM_OPTIONS) {
    IPUSIM_APPLY("clip", a, a, low, high);
}

inline poplar::Tensor map(poplar::Graph &graph, const expr::Expr &expression,
                          const std::vector<poplar::Tensor> &tensors, IPUSIM_STEP, IPUSIM_OPTIONS) {
    return poplar::detail::operate("popops.map", graph, expression.encoded, tensors, nullptr,
                                   program.ipusimWritable(), name, options);
}

inline void mapWithOutput(poplar::Graph &graph, const expr::Expr &expression,
                          const std::vector<poplar::Tensor> &tensors, const poplar::Tensor &out,
                          IPUSIM_STEP, IPUSIM_OPTIONS) {
    poplar::detail::post("popops.map", graph, expression.encoded, tensors, out,
                         program.ipusimWritable(), name, options);
}

inline void mapInPlace(poplar::Graph &graph, const expr::Expr &expression,
                       const std::vector<poplar::Tensor> &tensors, IPUSIM_STEP, IPUSIM_OPTIONS) {
    mapWithOutput(graph, expression, tensors, tensors.at(0), program, name, options);
}

} // namespace popops

#undef IPUSIM_UNARY
#undef IPUSIM_BINARY
#undef IPUSIM_APPLY
