// Encodes a call to the simulator as MessagePack. `ipusim/_poplar/connection.py` decodes it.
#pragma once

#include <ipusim/values.hpp>

namespace poplar {
namespace detail {

// Stands for an object in the simulator, which lives until the last handle to it has gone.
struct Object {
    Object();
    ~Object();
    Object(const Object &) = delete;
    std::uint64_t id;
    std::vector<std::int64_t> facts; // These are fetched once. A tensor's are its type and shape.
};

using Handle = std::shared_ptr<Object>;

// Serves as the base of each class whose instances are handles. An empty one arrives as None.
class Remote {
  public:
    Remote() = default;
    explicit Remote(Handle handle) : handle_(std::move(handle)) {}
    const Handle &ipusimHandle() const { return handle_; }

  protected:
    Handle handle_;
};

// Arrives as a NumPy array.
struct Array {
    Type type;
    const void *data;
    std::size_t count;
};

template <class Value> Array arrayOf(const Value *data, std::size_t count) {
    static_assert(std::is_trivially_copyable<Value>::value, "tiles can hold only plain data");
    return {hostType<Value>(), data, count};
}

class Message {
  public:
    std::string bytes;

    void put() {}
    template <class First, class... Rest> void put(const First &first, const Rest &...rest) {
        add(first);
        put(rest...);
    }
    template <class... Items> void putList(const Items &...items) {
        header(kList, sizeof...(items), 4);
        put(items...);
    }

  private:
    enum Tag {
        kNil = 0xc0,
        kNo = 0xc2,
        kYes = 0xc3,
        kExtension = 0xc9,
        kReal = 0xcb,
        kUnsigned = 0xcf,
        kSigned = 0xd3,
        kText = 0xdb,
        kList = 0xdd,
        kMap = 0xdf,
    };
    enum Extension { kHandle = 1, kType = 2, kArray = 3 };

    void header(Tag tag, std::uint64_t value, int width) {
        bytes += static_cast<char>(tag);
        while (width--)
            bytes += static_cast<char>(value >> 8 * width);
    }
    void extension(Extension code, const void *data, std::size_t size) {
        header(kExtension, size, 4);
        bytes += static_cast<char>(code);
        bytes.append(static_cast<const char *>(data), size);
    }
    static std::string dtype(const Type &type) { return type.kind + std::to_string(type.size); }

    void add(std::nullptr_t) { header(kNil, 0, 0); }
    void add(bool value) { header(value ? kYes : kNo, 0, 0); }
    void add(float value) { add(static_cast<double>(value)); }
    void add(double value) {
        std::uint64_t bits;
        std::memcpy(&bits, &value, sizeof bits);
        header(kReal, bits, 8);
    }
    template <class Value, class = IfNumber<Value>> void add(Value value) {
        header(std::is_unsigned<Value>::value ? kUnsigned : kSigned,
               static_cast<std::uint64_t>(value), 8);
    }
    void add(const void *address) { add(reinterpret_cast<std::uintptr_t>(address)); }
    void add(const char *text) { add(std::string(text)); }
    void add(const std::string &text) {
        header(kText, text.size(), 4);
        bytes += text;
    }
    void add(const DebugContext &context) { add(context.getPathName()); }
    void add(const Interval &interval) { putList(interval.begin(), interval.end()); }
    void add(const Message &encoded) { bytes += encoded.bytes; }
    void add(const Remote &remote) { add(remote.ipusimHandle()); }
    void add(const Handle &handle) {
        if (!handle)
            return add(nullptr);
        extension(kHandle, &handle->id, sizeof handle->id);
    }
    void add(const Type &type) {
        const std::string name = dtype(type);
        extension(kType, name.data(), name.size());
    }
    void add(const Array &array) {
        std::string data = dtype(array.type) + ':';
        data.append(static_cast<const char *>(array.data), array.count * array.type.size);
        extension(kArray, data.data(), data.size());
    }
    void add(const OptionFlags &options) {
        header(kMap, static_cast<std::size_t>(std::distance(options.begin(), options.end())), 4);
        for (const auto &option : options)
            put(option.first, option.second);
    }
    template <class Value> void add(const std::vector<Value> &items) {
        add(ArrayRef<Value>(items));
    }
    template <class Value> void add(const ArrayRef<Value> &items) {
        header(kList, items.size(), 4);
        for (const Value &item : items)
            add(item);
    }
};

} // namespace detail
} // namespace poplar
