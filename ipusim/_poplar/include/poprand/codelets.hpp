#pragma once
#include <ipusim/library.hpp>

namespace poprand {

// Each operation brings its own code.
inline void addCodelets(poplar::Graph &) {}

} // namespace poprand
