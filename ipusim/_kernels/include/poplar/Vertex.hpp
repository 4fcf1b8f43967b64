// Stands in for the SDK header of this name: the bases of vertex classes, and their fields.
#pragma once

#include <cstdint>
#include <cstring>
#include <ipudef.h>
#include <ipusim/fields.hpp>
#include <poplar/HalfFloat.hpp>
#include <poplar/QuarterFloat.hpp>
#include <type_traits>
#include <utility>

namespace poplar {

// PopLibs uses this name with no prefix.
using std::is_integral_v;

// One worker runs compute().
class Vertex {};

// Every worker runs compute(workerId).
class MultiVertex {
public:
  static constexpr unsigned numWorkers() { return CTXT_WORKERS; }
};

// The supervisor runs compute().
class SupervisorVertex {};

template <bool IsSupervisor>
using SupervisorVertexIf = std::conditional_t<IsSupervisor, SupervisorVertex, Vertex>;

namespace detail {

// Each entry calls this. A compute() that returns nothing has succeeded.
// It is static so that it is inlined last, once the optimiser has used the fact that all of
// `vertex` may be read.
template <typename Class, typename... Arguments>
static bool compute(Class &vertex, Arguments... arguments) {
  if constexpr (std::is_void_v<decltype(vertex.compute(arguments...))>)
    [[clang::always_inline]] return vertex.compute(arguments...), true;
  else
    [[clang::always_inline]] return vertex.compute(arguments...);
}

} // namespace detail
} // namespace poplar
