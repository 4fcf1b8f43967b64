// Reads a tile's cycle counter. A count is two unsigned words, the low one first.
#pragma once

#include <poplar/Graph.hpp>

namespace poplar {

inline Tensor cycleStamp(Graph &graph, program::Sequence &program, unsigned tile, SyncType sync,
                         const DebugContext &name = {}) {
    program.add(program::Sync(sync));
    return Tensor(detail::make<true>("cycleStamp", graph, tile, program.ipusimWritable(), name));
}

inline std::vector<Tensor> cycleStamp(Graph &graph, program::Sequence &program,
                                      const std::vector<unsigned> &tiles, SyncType sync,
                                      const DebugContext &name = {}) {
    program.add(program::Sync(sync));
    const Tensor all(
        detail::make<true>("cycleStamp", graph, tiles, program.ipusimWritable(), name));
    std::vector<Tensor> stamps;
    for (std::size_t index = 0; index < tiles.size(); index++)
        stamps.push_back(all[index]);
    return stamps;
}

// Puts stamps around what the program holds so far, and returns their difference.
inline Tensor cycleCount(Graph &graph, program::Sequence &program, unsigned tile, SyncType sync,
                         const DebugContext &name = {}) {
    program::Sequence timed;
    const Tensor start = cycleStamp(graph, timed, tile, sync, name);
    timed.add(program);
    const Tensor end = cycleStamp(graph, timed, tile, sync, name);
    program = timed;
    return Tensor(
        detail::make<true>("cycleCount", graph, start, end, program.ipusimWritable(), name));
}

inline Tensor cycleCount(Graph &graph, program::Sequence &program, unsigned tile,
                         const DebugContext &name = {}) {
    return cycleCount(graph, program, tile, SyncType::INTERNAL, name);
}

} // namespace poplar
