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
template <typename T> using ReadOnly = T;
#else
template <typename T> using ReadOnly = const T;
#endif

template <typename T> constexpr unsigned alignmentOf(unsigned declared) {
  return declared > alignof(T) ? declared : alignof(T);
}

template <unsigned Align, typename T> __IPUSIM_INLINE T *aligned(T *pointer) {
  if constexpr (Align > alignof(T))
    return (T *)__builtin_assume_aligned(pointer, Align);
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
template <typename T, typename = void> struct Element {
  using type = T;
  static constexpr bool isQuarter = __is_same(const T, const quarter);
};
template <typename T> struct Element<T, decltype(void(sizeof(typename T::__ipusim_row)))> {
  using type = typename T::__ipusim_row;
  static constexpr bool isQuarter = true;
};

template <typename T, typename Field>
using FieldOf = std::conditional_t<Element<T>::isQuarter, WithMetadata<Field>, Field>;

template <typename T> class Scalar {
  T *pointer;

public:
  T &operator*() const { return *pointer; }
  T *operator->() const { return pointer; }
  operator T &() const { return *pointer; }
  T &get() const { return *pointer; }
};

template <typename T> class WritableScalar : public Scalar<T> {
public:
  T &operator=(const T &value) const { return **this = value; }
  T &operator=(const WritableScalar &other) { return **this = *other; }
  // Without these, a half on the right would be ambiguous.
  template <typename U> T &operator+=(const U &value) const { return **this += value; }
  template <typename U> T &operator-=(const U &value) const { return **this -= value; }
  template <typename U> T &operator*=(const U &value) const { return **this *= value; }
  template <typename U> T &operator/=(const U &value) const { return **this /= value; }
};

// No built-in operator takes a half, so one beside a scalar field would be ambiguous without these.
template <typename T> T numberOf(const Scalar<T> &);
template <typename T> std::enable_if_t<__is_arithmetic(T), T> numberOf(T);
template <typename T> using Number = __remove_const(decltype(numberOf(std::declval<T>())));
template <typename A, typename B>
using IfHalf = std::enable_if_t<__is_same(Number<A>, half) || __is_same(Number<B>, half)>;

#define __IPUSIM_OPERATOR(op)                                 \
  template <typename A, typename B, typename = IfHalf<A, B>>  \
  auto operator op(const A &a, const B &b) { return Number<A>(a) op Number<B>(b); }
#define __IPUSIM_ARITHMETIC(op)                                                            \
  __IPUSIM_OPERATOR(op)                                                                    \
  template <typename A, typename B, typename = IfHalf<A, B>>                               \
  std::enable_if_t<__is_arithmetic(A), A &> operator op##=(A &a, const Scalar<B> &b) {     \
    return a op##= *b;                                                                     \
  }
__IPUSIM_ARITHMETIC(+) __IPUSIM_ARITHMETIC(-) __IPUSIM_ARITHMETIC(*) __IPUSIM_ARITHMETIC(/)
__IPUSIM_OPERATOR(<) __IPUSIM_OPERATOR(<=) __IPUSIM_OPERATOR(>) __IPUSIM_OPERATOR(>=)
__IPUSIM_OPERATOR(==) __IPUSIM_OPERATOR(!=)
template <typename A, typename = IfHalf<A, A>> half operator-(const A &a) { return -half(a); }

template <typename T, VectorLayout Layout, unsigned Align, bool Interleaved>
class Range {
  static const unsigned alignment = alignmentOf<T>(Align);
  static const VectorLayout layout = resolve(Layout, alignment);
  static const bool interleaved = Interleaved;
  Pointer<T, layout> pointer;

public:
  using value_type = __remove_const(T);
  using size_type = unsigned;
  using reference = T &;
  using iterator = T *;
  using const_iterator = const T *;

  T *data() const { return aligned<alignment>(pointer.address()); }
  T *begin() const { return data(); }
  T &operator[](unsigned index) const { return data()[index]; }
  T &front() const { return *data(); }
  // An Input<Vector<T>> is also a pointer to its vector, as in x->size().
  const Range *operator->() const { return this; }
  const Range &operator*() const { return *this; }

  // These are templates so that a layout with no size is an error only where they are called.
  template <typename Sized = decltype(pointer)> unsigned size() const {
    static_assert(layout == VectorLayout::SPAN || layout == VectorLayout::SHORT_SPAN,
                  "only the layouts SPAN and SHORT_SPAN know their size");
    return static_cast<const Sized &>(pointer).size();
  }
  T *end() const { return data() + size(); }
  T &back() const { return end()[-1]; }
  bool empty() const { return size() == 0; }
};

template <typename T, unsigned Align> class Row {
  RowPlace<T> place;

public:
  using value_type = __remove_const(T);
  using iterator = T *;

  Row(RowPlace<T> place) : place(place) {}
  T *data() const { return aligned<Align>(place.address); }
  T *begin() const { return data(); }
  T *end() const { return data() + size(); }
  T &operator[](unsigned index) const { return data()[index]; }
  unsigned size() const { return place.size; }
  bool empty() const { return size() == 0; }
};

template <typename T, VectorListLayout Layout, unsigned Align, bool Interleaved>
class Rows {
  static const unsigned alignment = alignmentOf<T>(Align);
  static const VectorListLayout layout = resolve(Layout);
  static const bool interleaved = Interleaved;
  ListPointer<T, layout, alignment> pointer;

public:
  using value_type = Row<T, alignment>;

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

template <typename T, VectorLayout Layout = VectorLayout::SPAN, unsigned Align = 1,
          bool Interleaved = false>
class Vector : public detail::FieldOf<
                   T, detail::Range<typename detail::Element<T>::type, Layout, Align, Interleaved>> {};

template <typename T, VectorListLayout Layout, unsigned Align = 1, bool Interleaved = false>
class VectorList : public detail::FieldOf<T, detail::Rows<T, Layout, Align, Interleaved>> {};

template <typename T>
class Input : public detail::FieldOf<T, detail::Scalar<detail::ReadOnly<T>>> {};

template <typename T> class Output : public detail::FieldOf<T, detail::WritableScalar<T>> {
public:
  using detail::FieldOf<T, detail::WritableScalar<T>>::operator=;
};

template <typename T> class InOut : public detail::FieldOf<T, detail::WritableScalar<T>> {
public:
  using detail::FieldOf<T, detail::WritableScalar<T>>::operator=;
};

template <typename T, VectorLayout Layout, unsigned Align, bool Interleaved>
class Input<Vector<T, Layout, Align, Interleaved>>
    : public Vector<detail::ReadOnly<T>, Layout, Align, Interleaved> {};

template <typename T, VectorLayout Layout, unsigned Align, bool Interleaved>
class Output<Vector<T, Layout, Align, Interleaved>> : public Vector<T, Layout, Align, Interleaved> {};

template <typename T, VectorLayout Layout, unsigned Align, bool Interleaved>
class InOut<Vector<T, Layout, Align, Interleaved>> : public Vector<T, Layout, Align, Interleaved> {};

template <typename T, VectorListLayout Layout, unsigned Align, bool Interleaved>
class Input<VectorList<T, Layout, Align, Interleaved>>
    : public VectorList<detail::ReadOnly<T>, Layout, Align, Interleaved> {};

template <typename T, VectorListLayout Layout, unsigned Align, bool Interleaved>
class Output<VectorList<T, Layout, Align, Interleaved>>
    : public VectorList<T, Layout, Align, Interleaved> {};

template <typename T, VectorListLayout Layout, unsigned Align, bool Interleaved>
class InOut<VectorList<T, Layout, Align, Interleaved>>
    : public VectorList<T, Layout, Align, Interleaved> {};

} // namespace poplar
