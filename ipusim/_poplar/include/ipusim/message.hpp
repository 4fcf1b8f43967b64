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

template <class T> Array arrayOf(const T *data, std::size_t count) {
    static_assert(std::is_trivially_copyable<T>::value, "tiles can hold only plain data");
    return {hostType<T>(), data, count};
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
        header(LIST, sizeof...(items), 4);
        put(items...);
    }

  private:
    enum Tag { NIL = 0xc0, NO = 0xc2, YES = 0xc3, EXTENSION = 0xc9, REAL = 0xcb, UNSIGNED = 0xcf };
    enum LongTag { SIGNED = 0xd3, TEXT = 0xdb, LIST = 0xdd, MAP = 0xdf };
    enum Extension { HANDLE = 1, TYPE = 2, ARRAY = 3 };

    void header(int tag, std::uint64_t value, int width) {
        bytes += static_cast<char>(tag);
        while (width--)
            bytes += static_cast<char>(value >> 8 * width);
    }
    void extension(Extension code, const void *data, std::size_t size) {
        header(EXTENSION, size, 4);
        bytes += static_cast<char>(code);
        bytes.append(static_cast<const char *>(data), size);
    }
    static std::string dtype(const Type &type) { return type.kind + std::to_string(type.size); }

    void add(std::nullptr_t) { header(NIL, 0, 0); }
    void add(bool value) { header(value ? YES : NO, 0, 0); }
    void add(float value) { add(static_cast<double>(value)); }
    void add(double value) {
        std::uint64_t bits;
        std::memcpy(&bits, &value, sizeof bits);
        header(REAL, bits, 8);
    }
    template <class T, class = IfNumber<T>> void add(T value) {
        header(std::is_unsigned<T>::value ? +UNSIGNED : +SIGNED, static_cast<std::uint64_t>(value),
               8);
    }
    void add(const void *address) { add(reinterpret_cast<std::uintptr_t>(address)); }
    void add(const char *text) { add(std::string(text)); }
    void add(const std::string &text) {
        header(TEXT, text.size(), 4);
        bytes += text;
    }
    void add(const DebugContext &context) { add(context.getPathName()); }
    void add(const Interval &interval) { putList(interval.begin(), interval.end()); }
    void add(const Message &encoded) { bytes += encoded.bytes; }
    void add(const Remote &remote) { add(remote.ipusimHandle()); }
    void add(const Handle &handle) {
        if (!handle)
            return add(nullptr);
        extension(HANDLE, &handle->id, sizeof handle->id);
    }
    void add(const Type &type) {
        const std::string name = dtype(type);
        extension(TYPE, name.data(), name.size());
    }
    void add(const Array &array) {
        std::string data = dtype(array.type) + ':';
        data.append(static_cast<const char *>(array.data), array.count * array.type.size);
        extension(ARRAY, data.data(), data.size());
    }
    void add(const OptionFlags &options) {
        header(MAP, static_cast<std::size_t>(std::distance(options.begin(), options.end())), 4);
        for (const auto &option : options)
            put(option.first, option.second);
    }
    template <class T> void add(const std::vector<T> &items) { add(ArrayRef<T>(items)); }
    template <class T> void add(const ArrayRef<T> &items) {
        header(LIST, items.size(), 4);
        for (const T &item : items)
            add(item);
    }
};

} // namespace detail
} // namespace poplar
