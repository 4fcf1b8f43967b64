// Declares devices and the two ways to get one. Both give simulated chips.
#pragma once

#include <poplar/Target.hpp>

namespace poplar {

// An engine has tiles of its own, so a device is only a target, and is never busy.
class Device {
  public:
    Device() = default;
    explicit Device(Target target, unsigned id = 0) : target_(std::move(target)), id_(id) {}
    static Device createCPUDevice() { return Device(Target::createCPUTarget()); }

    const Target &getTarget() const { return target_; }
    unsigned getId() const { return id_; }
    bool attach() const { return static_cast<bool>(target_.ipusimHandle()); }
    void detach() const {}
    bool supportsRemoteBuffers() const { return true; }
    Device createVirtualDevice(unsigned tilesPerIPU) const {
        auto fewer = detail::make<true>("Device.createVirtualDevice", target_, tilesPerIPU);
        return Device(Target(fewer, target_.getTargetType()), id_);
    }

  private:
    Target target_;
    unsigned id_ = 0;
};

class DeviceManager {
  public:
    static DeviceManager createDeviceManager() { return DeviceManager(); }

    std::size_t getNumDevices() const { return sizes().size(); }
    Device getDevice(unsigned id) const {
        return Device(Target(detail::make("DeviceManager.getDevice", id), TargetType::IPU), id);
    }
    std::vector<Device> getDevices() const { return getDevices(TargetType::IPU, kAnySize); }
    std::vector<Device> getDevices(TargetType type, unsigned ipus) const {
        const std::vector<std::int64_t> all = sizes();
        std::vector<Device> found;
        for (unsigned id = 0; id < all.size() && type == TargetType::IPU; id++) {
            if (ipus == kAnySize || all[id] == ipus)
                found.push_back(getDevice(id));
        }
        return found;
    }

  private:
    enum : unsigned { kAnySize = UINT_MAX };

    static std::vector<std::int64_t> sizes() { return detail::numbers("DeviceManager.sizes"); }
};

struct IPUModel {
    enum class RelativeSyncDelayType { AUTO, NO_DELAY };

    explicit IPUModel(const char *version = "ipu2") : IPUVersion(version) {
        const Target chip = Target::createIPUTarget(1, IPUVersion);
        tilesPerIPU = chip.getTilesPerIPU();
        tileMemoryBytes = chip.getBytesPerTile();
        tileClockFrequency = chip.getTileClockFrequency();
    }

    Device createDevice(const OptionFlags &options = {}) const {
        const bool setsSync = minIPUSyncDelay || relativeSyncDelay != RelativeSyncDelayType::AUTO;
        auto target = detail::make<true>("IPUModel.createDevice", IPUVersion, numIPUs, tilesPerIPU,
                                         tileMemoryBytes, tileClockFrequency, setsSync, options);
        return Device(Target(target, TargetType::IPU_MODEL));
    }

    std::string IPUVersion;
    unsigned numIPUs = 1;
    unsigned tilesPerIPU;
    unsigned tileMemoryBytes;
    double tileClockFrequency;
    bool compileIPUCode = true; // Tile code is always compiled, and is what runs.
    unsigned minIPUSyncDelay = 0;
    RelativeSyncDelayType relativeSyncDelay = RelativeSyncDelayType::AUTO;
};

} // namespace poplar
