// Gives the simulated time of an engine's last run. A program's own timers measure the host.
#pragma once

#include <poplar/Engine.hpp>

namespace ipusim {

inline std::uint64_t cycles(const poplar::Engine &engine) {
    return static_cast<std::uint64_t>(poplar::detail::numbers("Engine.time", engine)[0]);
}

inline double seconds(const poplar::Engine &engine) {
    const auto cyclesAndHertz = poplar::detail::numbers("Engine.time", engine);
    return static_cast<double>(cyclesAndHertz[0]) / static_cast<double>(cyclesAndHertz[1]);
}

} // namespace ipusim
