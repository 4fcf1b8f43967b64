// Declares the parts of a graph other than its tensors.
#pragma once

#include <poplar/Tensor.hpp>

namespace poplar {

struct ComputeSet : detail::Remote {
    using Remote::Remote;
};

struct Function : detail::Remote {
    using Remote::Remote;
};

// Names a field of a vertex, or one of the field's elements.
class FieldRef {
  public:
    FieldRef(detail::Handle vertex, std::string name, std::int64_t index = kWhole)
        : vertex_(std::move(vertex)), name_(std::move(name)), index_(index) {}
    FieldRef operator[](std::size_t index) const {
        if (index_ != kWhole)
            throw poplar_error("field '" + name_ + "' takes only one index");
        return FieldRef(vertex_, name_, static_cast<std::int64_t>(index));
    }

  private:
    friend class Graph;
    enum { kWhole = -1 };
    detail::Handle vertex_;
    std::string name_;
    std::int64_t index_;
};

struct VertexRef : detail::Remote {
    using Remote::Remote;
    FieldRef operator[](const std::string &field) const { return FieldRef(handle_, field); }
};

namespace detail {

class Channel : public Remote {
  public:
    Channel() = default;
    Channel(Handle handle, std::string name, Type type, std::size_t size)
        : Remote(std::move(handle)), name_(std::move(name)), type_(type), size_(size) {}
    std::string handle() const { return name_; }
    Type elementType() const { return type_; }
    std::size_t numElements() const { return size_; }

  private:
    std::string name_;
    Type type_;
    std::size_t size_ = 0;
};

} // namespace detail

enum class ReplicatedStreamMode { REPLICATE, BROADCAST };

struct DataStream : detail::Channel {
    using Channel::Channel;
};

struct RemoteBuffer : detail::Channel {
    using Channel::Channel;
};

} // namespace poplar
