// The types of a vertex's fields. The compiler reads each class's layout, alignment and
// interleaving from the debug information of the static members that have those names.
#pragma once

#include <cstddef>
#include <ipusim/pointers.hpp>
#include <type_traits>

// The bits of an FP8 value mean nothing without the format and the scale that their tensor has.
struct quarter {
  unsigned char bits;
};

// Bit 7 is an FP8 tensor's format, and bits 5 to 0 are its scale, a signed power of two.
using MetadataType = unsigned char;

namespace poplar {

using ::MetadataType;

namespace detail {

// Code written for the first SDKs takes plain pointers to what it only reads.
#ifdef __IPUSIM_WRITABLE_INPUTS
template <typename Value> using ReadOnly = Value;
#else
template <typename Value> using ReadOnly = const Value;
#endif

template <typename Value> constexpr unsigned alignmentOf(unsigned declared) {
  return declared > alignof(Value) ? declared : alignof(Value);
}

template <unsigned Align, typename Value> __IPUSIM_INLINE Value *aligned(Value *pointer) {
  if constexpr (Align > alignof(Value))
    return (Value *)__builtin_assume_aligned(pointer, Align);
  return pointer;
}

// A field of quarters ends with a pointer to their metadata. Where the SDK keeps it is not public.
template <typename Field> class WithMetadata : public Field {
  const MetadataType *metadata;

public:
  using Field::operator=;
  using __ipusim_row = Field;
  const MetadataType *getMetadata() const { return metadata; }
};

// The rows of a nested field share its metadata, and so their table holds none.
template <typename Value, typename = void> struct Element {
  using type = Value;
  static constexpr bool isQuarter = __is_same(const Value, const quarter);
};
template <typename Value>
struct Element<Value, decltype(void(sizeof(typename Value::__ipusim_row)))> {
  using type = typename Value::__ipusim_row;
  static constexpr bool isQuarter = true;
};

template <typename Value, typename Field>
using FieldOf = std::conditional_t<Element<Value>::isQuarter, WithMetadata<Field>, Field>;

template <typename Value> class Scalar {
  Value *pointer;

public:
  Value &operator*() const { return *pointer; }
  Value *operator->() const { return pointer; }
  operator Value &() const { return *pointer; }
  Value &get() const { return *pointer; }
};

template <typename Value> class WritableScalar : public Scalar<Value> {
public:
  Value &operator=(const Value &value) const { return **this = value; }
  Value &operator=(const WritableScalar &other) { return **this = *other; }
  // Without these, a half on the right would be ambiguous.
  template <typename Other> Value &operator+=(const Other &value) const { return **this += value; }
  template <typename Other> Value &operator-=(const Other &value) const { return **this -= value; }
  template <typename Other> Value &operator*=(const Other &value) const { return **this *= value; }
  template <typename Other> Value &operator/=(const Other &value) const { return **this /= value; }
};

// No built-in operator takes a half, so one beside a scalar field would be ambiguous without these.
template <typename Value> Value numberOf(const Scalar<Value> &);
template <typename Value> std::enable_if_t<__is_arithmetic(Value), Value> numberOf(Value);
template <typename Value> using Number = __remove_const(decltype(numberOf(std::declval<Value>())));
template <typename Left, typename Right>
using IfHalf = std::enable_if_t<__is_same(Number<Left>, half) || __is_same(Number<Right>, half)>;

#define __IPUSIM_OPERATOR(op)                                                                    \
  template <typename Left, typename Right, typename = IfHalf<Left, Right>>                       \
  auto operator op(const Left &a, const Right &b) { return Number<Left>(a) op Number<Right>(b); }
#define __IPUSIM_ARITHMETIC(op)                                                                  \
  __IPUSIM_OPERATOR(op)                                                                          \
  template <typename Left, typename Right, typename = IfHalf<Left, Right>>                       \
  std::enable_if_t<__is_arithmetic(Left), Left &> operator op##=(Left &a,                        \
                                                                 const Scalar<Right> &b) {       \
    return a op##= *b;                                                                           \
  }
__IPUSIM_ARITHMETIC(+) __IPUSIM_ARITHMETIC(-) __IPUSIM_ARITHMETIC(*) __IPUSIM_ARITHMETIC(/)
__IPUSIM_OPERATOR(<) __IPUSIM_OPERATOR(<=) __IPUSIM_OPERATOR(>) __IPUSIM_OPERATOR(>=)
__IPUSIM_OPERATOR(==) __IPUSIM_OPERATOR(!=)
template <typename Value, typename = IfHalf<Value, Value>>
half operator-(const Value &a) { return -half(a); }

template <typename Value, VectorLayout Layout, unsigned Align, bool Interleaved>
class Range {
  static const unsigned alignment = alignmentOf<Value>(Align);
  static const VectorLayout layout = resolve(Layout, alignment);
  static const bool interleaved = Interleaved;
  Pointer<Value, layout> pointer;

public:
  using value_type = __remove_const(Value);
  using size_type = unsigned;
  using reference = Value &;
  using iterator = Value *;
  using const_iterator = const Value *;

  Value *data() const { return aligned<alignment>(pointer.address()); }
  Value *begin() const { return data(); }
  Value &operator[](unsigned index) const { return data()[index]; }
  Value &front() const { return *data(); }
  // An Input<Vector<Value>> is also a pointer to its vector, as in x->size().
  const Range *operator->() const { return this; }
  const Range &operator*() const { return *this; }

  // These are templates so that a layout with no size is an error only where they are called.
  template <typename Sized = decltype(pointer)> unsigned size() const {
    static_assert(layout == VectorLayout::SPAN || layout == VectorLayout::SHORT_SPAN,
                  "only the layouts SPAN and SHORT_SPAN know their size");
    return static_cast<const Sized &>(pointer).size();
  }
  Value *end() const { return data() + size(); }
  Value &back() const { return end()[-1]; }
  bool empty() const { return size() == 0; }
};

template <typename Value, unsigned Align> class Row {
  RowPlace<Value> place;

public:
  using value_type = __remove_const(Value);
  using iterator = Value *;

  Row(RowPlace<Value> place) : place(place) {}
  Value *data() const { return aligned<Align>(place.address); }
  Value *begin() const { return data(); }
  Value *end() const { return data() + size(); }
  Value &operator[](unsigned index) const { return data()[index]; }
  unsigned size() const { return place.size; }
  bool empty() const { return size() == 0; }
};

template <typename Value, VectorListLayout Layout, unsigned Align, bool Interleaved>
class Rows {
  static const unsigned alignment = alignmentOf<Value>(Align);
  static const VectorListLayout layout = resolve(Layout);
  static const bool interleaved = Interleaved;
  ListPointer<Value, layout, alignment> pointer;

public:
  using value_type = Row<Value, alignment>;

  struct iterator {
    const Rows *rows;
    unsigned index;

    value_type operator*() const { return (*rows)[index]; }
    iterator &operator++() { return ++index, *this; }
    bool operator==(iterator other) const { return index == other.index; }
    bool operator!=(iterator other) const { return index != other.index; }
  };

  value_type operator[](unsigned index) const { return pointer.row(index); }
  unsigned size() const { return pointer.size(); }
  bool empty() const { return size() == 0; }
  iterator begin() const { return {this, 0}; }
  iterator end() const { return {this, size()}; }
};

} // namespace detail

template <typename Value, VectorLayout Layout = VectorLayout::SPAN, unsigned Align = 1,
          bool Interleaved = false>
class Vector : public detail::FieldOf<Value, detail::Range<typename detail::Element<Value>::type,
                                                           Layout, Align, Interleaved>> {};

template <typename Value, VectorListLayout Layout, unsigned Align = 1, bool Interleaved = false>
class VectorList
    : public detail::FieldOf<Value, detail::Rows<Value, Layout, Align, Interleaved>> {};

template <typename Value>
class Input : public detail::FieldOf<Value, detail::Scalar<detail::ReadOnly<Value>>> {};

template <typename Value>
class Output : public detail::FieldOf<Value, detail::WritableScalar<Value>> {
public:
  using detail::FieldOf<Value, detail::WritableScalar<Value>>::operator=;
};

template <typename Value>
class InOut : public detail::FieldOf<Value, detail::WritableScalar<Value>> {
public:
  using detail::FieldOf<Value, detail::WritableScalar<Value>>::operator=;
};

template <typename Value, VectorLayout Layout, unsigned Align, bool Interleaved>
class Input<Vector<Value, Layout, Align, Interleaved>>
    : public Vector<detail::ReadOnly<Value>, Layout, Align, Interleaved> {};

template <typename Value, VectorLayout Layout, unsigned Align, bool Interleaved>
class Output<Vector<Value, Layout, Align, Interleaved>>
    : public Vector<Value, Layout, Align, Interleaved> {};

template <typename Value, VectorLayout Layout, unsigned Align, bool Interleaved>
class InOut<Vector<Value, Layout, Align, Interleaved>>
    : public Vector<Value, Layout, Align, Interleaved> {};

template <typename Value, VectorListLayout Layout, unsigned Align, bool Interleaved>
class Input<VectorList<Value, Layout, Align, Interleaved>>
    : public VectorList<detail::ReadOnly<Value>, Layout, Align, Interleaved> {};

template <typename Value, VectorListLayout Layout, unsigned Align, bool Interleaved>
class Output<VectorList<Value, Layout, Align, Interleaved>>
    : public VectorList<Value, Layout, Align, Interleaved> {};

template <typename Value, VectorListLayout Layout, unsigned Align, bool Interleaved>
class InOut<VectorList<Value, Layout, Align, Interleaved>>
    : public VectorList<Value, Layout, Align, Interleaved> {};

} // namespace poplar
