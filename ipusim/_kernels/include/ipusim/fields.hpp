// The types of a vertex's fields. The compiler reads each class's layout, alignment and
// interleaving from the debug information of the static members that have those names.
#pragma once

#include <cstddef>
#include <ipusim/pointers.hpp>

namespace poplar {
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

// <poplar/QuarterFloat.hpp> specialises this, since FP8 data comes with a format and a scale.
template <typename T> class Metadata {};
template <typename T> class Metadata<const T> : public Metadata<T> {};

template <typename T> class Scalar : public Metadata<T> {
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
};

template <typename T, VectorLayout Layout, unsigned Align, bool Interleaved>
class Range : public Metadata<T> {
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
class Rows : public Metadata<T> {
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
class Vector : public detail::Range<T, Layout, Align, Interleaved> {};

template <typename T, VectorListLayout Layout, unsigned Align = 1, bool Interleaved = false>
class VectorList : public detail::Rows<T, Layout, Align, Interleaved> {};

template <typename T> class Input : public detail::Scalar<detail::ReadOnly<T>> {};

template <typename T> class Output : public detail::WritableScalar<T> {
public:
  using detail::WritableScalar<T>::operator=;
};

template <typename T> class InOut : public detail::WritableScalar<T> {
public:
  using detail::WritableScalar<T>::operator=;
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
