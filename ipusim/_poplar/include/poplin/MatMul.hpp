#pragma once
#include <ipusim/library.hpp>

namespace poplin {

// Plans are quick to make, so nothing is kept.
struct PlanningCache {};

namespace matmul {
using poplin::PlanningCache;
}

#define IPUSIM_PLANNING IPUSIM_OPTIONS, ::poplin::PlanningCache * = nullptr

inline poplar::Tensor matMul(poplar::Graph &graph, const poplar::Tensor &a, const poplar::Tensor &b,
                             poplar::program::Sequence &program, const poplar::Type &type,
                             const poplar::DebugContext &name = {}, IPUSIM_PLANNING) {
    return poplar::detail::operate("poplin.matMul", graph, a, b, type, program.ipusimWritable(),
                                   name, options);
}

inline poplar::Tensor matMul(poplar::Graph &graph, const poplar::Tensor &a, const poplar::Tensor &b,
                             IPUSIM_STEP, IPUSIM_PLANNING) {
    return poplar::detail::operate("poplin.matMul", graph, a, b, nullptr, program.ipusimWritable(),
                                   name, options);
}

inline poplar::Tensor matMulGrouped(poplar::Graph &graph, const poplar::Tensor &a,
                                    const poplar::Tensor &b, poplar::program::Sequence &program,
                                    const poplar::Type &type, const poplar::DebugContext &name = {},
                                    IPUSIM_PLANNING) {
    return matMul(graph, a, b, program, type, name, options);
}

inline void matMulWithOutput(poplar::Graph &graph, const poplar::Tensor &a, const poplar::Tensor &b,
                             const poplar::Tensor &out, IPUSIM_STEP, IPUSIM_PLANNING) {
    program.add(
        poplar::program::Copy(matMul(graph, a, b, program, out.elementType(), name, options), out));
}

inline void matMulAcc(poplar::Graph &graph, const poplar::Tensor &sum,
                      const poplar::detail::Operand &scale, const poplar::Tensor &a,
                      const poplar::Tensor &b, IPUSIM_STEP, IPUSIM_PLANNING) {
    const poplar::Tensor product = matMul(graph, a, b, program, sum.elementType(), name, options);
    poplar::detail::post("popops.scaledAdd", graph, sum, product, scale.encoded, 1,
                         program.ipusimWritable(), name);
}

// An operand is mapped linearly, whatever the options, and the product moves it where it needs.
#define IPUSIM_OPERAND(function, shape)                                                            \
    inline poplar::Tensor function(                                                                \
        poplar::Graph &graph, const poplar::Type &type, const std::vector<std::size_t> &a,         \
        const std::vector<std::size_t> &b, const poplar::DebugContext &name,                       \
        const poplar::OptionFlags & = {}, PlanningCache * = nullptr) {                             \
        static_cast<void>(a), static_cast<void>(b);                                                \
        return graph.addVariable(type, shape, poplar::VariableMappingMethod::LINEAR, name);        \
    }                                                                                              \
    inline poplar::Tensor function(                                                                \
        poplar::Graph &graph, const poplar::Type &type, const poplar::Type & /* outputType */,     \
        const std::vector<std::size_t> &a, const std::vector<std::size_t> &b,                      \
        const poplar::DebugContext &name, const poplar::OptionFlags & = {},                        \
        PlanningCache * = nullptr) {                                                               \
        return function(graph, type, a, b, name);                                                  \
    }
IPUSIM_OPERAND(createMatMulInputLHS, a)
IPUSIM_OPERAND(createMatMulInputRHS, b)
IPUSIM_OPERAND(createMatMulGroupedInputLHS, a)
IPUSIM_OPERAND(createMatMulGroupedInputRHS, b)
#undef IPUSIM_OPERAND

} // namespace poplin
