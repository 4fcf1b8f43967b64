// Declares targets, which describe the chips that a graph is built for.
#pragma once

#include <ipusim/connection.hpp>

namespace poplar {

enum class TargetType { IPU, IPU_MODEL, CPU };

inline std::string toString(TargetType type) {
    return type == TargetType::IPU ? "IPU" : type == TargetType::CPU ? "CPU" : "IPU_MODEL";
}

class Target : public detail::Remote {
  public:
    Target() = default;
    Target(detail::Handle handle, TargetType type) : Remote(std::move(handle)), type_(type) {}

    static Target createIPUTarget(unsigned ipus, const std::string &system) {
        return Target(detail::make<true>("Target.create", system, ipus), TargetType::IPU);
    }
    static Target createIPUTarget(unsigned ipus, unsigned tilesPerIPU, const std::string &system) {
        return Target(detail::make<true>("Target.create", system, ipus, tilesPerIPU),
                      TargetType::IPU);
    }
    static Target createCPUTarget() {
        return Target(detail::make<true>("Target.create", "ipu2", 1, 1), TargetType::CPU);
    }

    TargetType getTargetType() const { return type_; }
    std::string getTargetArchString() const { return detail::call("Target.architecture", *this); }
    unsigned getNumIPUs() const { return fact(kIpus); }
    unsigned getTilesPerIPU() const { return fact(kTilesPerIpu); }
    unsigned getNumTiles() const { return getNumIPUs() * getTilesPerIPU(); }
    unsigned getNumWorkerContexts() const { return fact(kWorkers); }
    unsigned getBytesPerTile() const { return fact(kTileBytes); }
    std::uint64_t getMemoryBytes() const {
        return std::uint64_t{getBytesPerTile()} * getNumTiles();
    }
    double getTileClockFrequency() const {
        return static_cast<double>(detail::factsOf(*this)[kHertz]);
    }
    unsigned getExchangeBytesPerCycle() const { return fact(kExchangeBytes); }
    unsigned getDataPathWidth() const { return fact(kDataPathBits); }
    std::size_t getAtomicStoreGranularity() const { return fact(kStoreBytes); }
    std::size_t getTypeSize(const Type &type) const { return type.size; }
    unsigned getVectorWidth(const Type &type) const { return getDataPathWidth() / 8 / type.size; }
    unsigned getFloatVectorWidth() const { return getVectorWidth(FLOAT); }
    unsigned getHalfVectorWidth() const { return getVectorWidth(HALF); }

  private:
    enum Fact {
        kIpus,
        kTilesPerIpu,
        kWorkers,
        kTileBytes,
        kHertz,
        kExchangeBytes,
        kDataPathBits,
        kStoreBytes,
    };

    unsigned fact(Fact which) const { return static_cast<unsigned>(detail::factsOf(*this)[which]); }

    TargetType type_ = TargetType::IPU;
};

inline void copyFloatToDeviceHalf(const Target &, const float *from, void *to, std::size_t count) {
    detail::call("convert", from, FLOAT, to, HALF, count);
}

inline void copyDeviceHalfToFloat(const Target &, const void *from, float *to, std::size_t count) {
    detail::call("convert", from, HALF, to, FLOAT, count);
}

} // namespace poplar
