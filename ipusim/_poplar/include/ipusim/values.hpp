// Declares Poplar's plain values, which the simulator never needs to hold.
#pragma once

// Programs count on Poplar's headers to bring in all of these.
#include <algorithm>
#include <array>
#include <cassert>
#include <climits>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <iostream>
#include <limits>
#include <map>
#include <memory>
#include <numeric>
#include <sstream>
#include <string>
#include <vector>
#if __cplusplus >= 201703L
#include <optional>
#endif

#include <poplar/exceptions.hpp>

namespace poplar {

using StringRef = std::string;

template <class Value> class ArrayRef {
  public:
    using value_type = Value;
    ArrayRef() = default;
    ArrayRef(const Value *first, std::size_t size) : first_(first), size_(size) {}
    ArrayRef(const std::initializer_list<Value> &list) : ArrayRef(list.begin(), list.size()) {}
    ArrayRef(const std::vector<Value> &items) : ArrayRef(items.data(), items.size()) {}
    template <std::size_t Size>
    ArrayRef(const std::array<Value, Size> &items) : ArrayRef(items.data(), Size) {}
    template <std::size_t Size> ArrayRef(const Value (&items)[Size]) : ArrayRef(items, Size) {}

    const Value *data() const { return first_; }
    const Value *begin() const { return first_; }
    const Value *end() const { return first_ + size_; }
    std::size_t size() const { return size_; }
    bool empty() const { return !size_; }
    const Value &front() const { return first_[0]; }
    const Value &back() const { return first_[size_ - 1]; }
    const Value &operator[](std::size_t index) const { return first_[index]; }

  private:
    const Value *first_ = nullptr;
    std::size_t size_ = 0;
};

// Names an element type. `kind` and `size` are NumPy's, as in "f4".
struct Type {
    constexpr Type() : Type("void", 'V', 0) {}
    constexpr Type(const char *name, char kind, unsigned size)
        : name(name), kind(kind), size(size) {}
    std::string toString() const { return name; }
    bool isFloatingPoint() const { return kind == 'f'; }
    bool operator==(const Type &other) const { return kind == other.kind && size == other.size; }
    bool operator!=(const Type &other) const { return !(*this == other); }
    bool operator<(const Type &other) const {
        return kind != other.kind ? kind < other.kind : size < other.size;
    }

    const char *name;
    char kind;
    unsigned size;
};

inline std::ostream &operator<<(std::ostream &out, const Type &type) { return out << type.name; }

constexpr Type BOOL("bool", 'b', 1), HALF("half", 'f', 2), FLOAT("float", 'f', 4);
constexpr Type CHAR("char", 'i', 1), SIGNED_CHAR("signed char", 'i', 1);
constexpr Type SHORT("short", 'i', 2), INT("int", 'i', 4), LONG("long", 'i', 4);
constexpr Type LONGLONG("long long", 'i', 8), UNSIGNED_LONGLONG("unsigned long long", 'u', 8);
constexpr Type UNSIGNED_CHAR("unsigned char", 'u', 1), UNSIGNED_SHORT("unsigned short", 'u', 2);
constexpr Type UNSIGNED_INT("unsigned int", 'u', 4), UNSIGNED_LONG("unsigned long", 'u', 4);

namespace detail {

inline Type namedType(char kind, std::size_t size) {
    for (Type type : {BOOL, HALF, FLOAT, CHAR, SHORT, INT, LONGLONG, UNSIGNED_CHAR, UNSIGNED_SHORT,
                      UNSIGNED_INT, UNSIGNED_LONGLONG}) {
        if (type.kind == kind && type.size == size)
            return type;
    }
    return Type("void", kind, static_cast<unsigned>(size));
}

template <class Value> Type hostType() {
    if (std::is_same<Value, bool>::value)
        return BOOL;
    if (std::is_floating_point<Value>::value)
        return namedType('f', sizeof(Value));
    if (std::is_class<Value>::value)
        return namedType('V', sizeof(Value));
    return namedType(std::is_signed<Value>::value ? 'i' : 'u', sizeof(Value));
}

template <class Value>
using IfNumber =
    typename std::enable_if<std::is_arithmetic<Value>::value || std::is_enum<Value>::value>::type;

} // namespace detail

template <class Value> struct equivalent_device_type {
    const Type value = detail::hostType<Value>();
};

class Interval {
  public:
    Interval() = default;
    Interval(std::size_t begin, std::size_t end) : begin_(begin), end_(end) {}
    std::size_t begin() const { return begin_; }
    std::size_t end() const { return end_; }
    std::size_t lower() const { return begin_; }
    std::size_t upper() const { return end_; }
    std::size_t size() const { return end_ - begin_; }
    bool operator==(const Interval &other) const {
        return begin_ == other.begin_ && end_ == other.end_;
    }
    bool operator!=(const Interval &other) const { return !(*this == other); }
    bool operator<(const Interval &other) const {
        return begin_ != other.begin_ ? begin_ < other.begin_ : end_ < other.end_;
    }

  private:
    std::size_t begin_ = 0, end_ = 0;
};

inline std::ostream &operator<<(std::ostream &out, const Interval &interval) {
    return out << '[' << interval.begin() << ',' << interval.end() << ')';
}

class OptionFlags {
  public:
    using OptionFlag = std::pair<const std::string, std::string>;
    using iterator = std::map<std::string, std::string>::const_iterator;
    OptionFlags() = default;
    OptionFlags(std::initializer_list<OptionFlag> flags) { set(flags); }
    void set(const std::string &name, const std::string &value) { flags_[name] = value; }
    void set(std::initializer_list<OptionFlag> flags) {
        for (const OptionFlag &flag : flags)
            set(flag.first, flag.second);
    }
    const std::string &at(const std::string &name) const { return flags_.at(name); }
    void clear() { flags_.clear(); }
    iterator begin() const { return flags_.begin(); }
    iterator end() const { return flags_.end(); }

  private:
    std::map<std::string, std::string> flags_;
};

// Carries the name that profiles and messages give to a variable or a step.
class DebugContext {
  public:
    DebugContext(const char *name = "") : name_(name) {}
    DebugContext(std::string name) : name_(std::move(name)) {}
    DebugContext(const DebugContext &outer, const std::string &name)
        : name_(outer.name_.empty() ? name : outer.name_ + "/" + name) {}
    const std::string &getPathName() const { return name_; }

  private:
    std::string name_;
};

using DebugNameAndId = DebugContext;

} // namespace poplar
