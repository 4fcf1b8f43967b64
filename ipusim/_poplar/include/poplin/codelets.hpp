#pragma once
#include <ipusim/library.hpp>

namespace poplin {

// Each operation brings its own code.
inline void addCodelets(poplar::Graph &) {}

} // namespace poplin
