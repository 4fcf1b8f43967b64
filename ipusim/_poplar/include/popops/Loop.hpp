#pragma once
#include <ipusim/library.hpp>

namespace popops {

using CountedLoopBodyType = std::function<poplar::program::Program(const poplar::Tensor &)>;

inline poplar::program::Sequence countedLoop(poplar::Graph &graph, std::size_t begin,
                                             std::size_t end, std::size_t step,
                                             const CountedLoopBodyType &body,
                                             const poplar::DebugContext &name = {}) {
    poplar::program::Sequence program, pass;
    const poplar::Tensor index = poplar::detail::operate("popops.countedLoop", graph, begin, step,
                                                         program.ipusimWritable(), name);
    pass.add(body(index));
    poplar::detail::post("popops.repeatCounted", graph, index,
                         poplar::detail::list(begin, end, step), pass.ipusimWritable(),
                         program.ipusimWritable());
    return program;
}

inline poplar::program::Sequence countedLoop(poplar::Graph &graph, std::size_t count,
                                             const CountedLoopBodyType &body,
                                             const poplar::DebugContext &name = {}) {
    return countedLoop(graph, 0, count, 1, body, name);
}

} // namespace popops
