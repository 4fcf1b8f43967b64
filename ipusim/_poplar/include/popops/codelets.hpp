#pragma once
#include <ipusim/library.hpp>

namespace popops {

// Each operation brings its own code.
inline void addCodelets(poplar::Graph &) {}

} // namespace popops
