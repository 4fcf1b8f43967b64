#pragma once
#include <ipusim/library.hpp>

namespace popnn {

// Each operation brings its own code.
inline void addCodelets(poplar::Graph &) {}

} // namespace popnn
