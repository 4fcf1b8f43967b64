// The ways in which a vertex's state points at data. ipusim/_abi/layout.py writes the same bits.
#pragma once

#include <ipusim/tile.h>

namespace poplar {

namespace layout {
enum class Vector { NotAVector, Span, ShortSpan, OnePtr, ScaledPtr32, ScaledPtr64, ScaledPtr128 };
enum class VectorList { NotAVector, OnePtr, ScaledPtr32, ScaledPtr64, ScaledPtr128, DeltaN, DeltaNElements };
} // namespace layout

enum class VectorLayout { SPAN, SHORT_SPAN, ONE_PTR, SCALED_PTR32, SCALED_PTR64, SCALED_PTR128, COMPACT_PTR };
enum class VectorListLayout { DELTAN, DELTANELEMENTS, COMPACT_DELTAN };

namespace detail {

// Returns the layout that COMPACT_PTR stands for: the shortest that reaches all of memory.
constexpr VectorLayout resolve(VectorLayout layout, unsigned align) {
  if (layout != VectorLayout::COMPACT_PTR)
    return layout;
#ifdef VECTOR_AVAIL_SCALED_PTR64
  if (align >= 16)
    return VectorLayout::SCALED_PTR128;
  if (align >= 8)
    return VectorLayout::SCALED_PTR64;
  if (align >= 4)
    return VectorLayout::SCALED_PTR32;
#endif
  return VectorLayout::ONE_PTR;
}

constexpr VectorListLayout resolve(VectorListLayout layout) {
  if (layout != VectorListLayout::COMPACT_DELTAN)
    return layout;
#ifdef VECTORLIST_AVAIL_DELTAN
  return VectorListLayout::DELTAN;
#else
  return VectorListLayout::DELTANELEMENTS;
#endif
}

// The primary template serves the scaled pointers. Only the two spans know their size.
template <typename Value, VectorLayout Layout> class Pointer {
  static constexpr bool isOfWords = Layout == VectorLayout::SCALED_PTR32;
  static constexpr unsigned shift = isOfWords ? 2 : Layout == VectorLayout::SCALED_PTR64 ? 3 : 4;
  unsigned short scaled;

public:
  Value *address() const {
    return (Value *)((scaled << shift) + (isOfWords ? TMEM_REGION0_BASE_ADDR : 0));
  }
};

template <typename Value> class Pointer<Value, VectorLayout::ONE_PTR> {
  Value *pointer;

public:
  Value *address() const { return pointer; }
};

template <typename Value> class Pointer<Value, VectorLayout::SPAN> {
  Value *pointer;
  unsigned count;

public:
  Value *address() const { return pointer; }
  unsigned size() const { return count; }
};

template <typename Value> class Pointer<Value, VectorLayout::SHORT_SPAN> {
  unsigned packed;

public:
  Value *address() const { return (Value *)(packed & 0xfffff); }
  unsigned size() const { return packed >> 20; }
};

// One row of a vector list.
template <typename Value> struct RowPlace {
  Value *address;
  unsigned size;
};

template <typename Value, VectorListLayout Layout, unsigned Align> class ListPointer {
  static constexpr unsigned shift = __builtin_ctz(Align), offsetBits = 21 - shift;
  unsigned base, table; // The top byte of each is half of the number of rows.

public:
  unsigned size() const { return base >> 24 << 8 | table >> 24; }
  RowPlace<Value> row(unsigned index) const {
    const unsigned entry = ((const unsigned *)(table & 0xffffff))[index];
    const unsigned offset = entry & ((1u << offsetBits) - 1);
    return {(Value *)((base & 0xffffff) + (offset << shift)), entry >> offsetBits};
  }
};

template <typename Value, unsigned Align>
class __attribute__((packed, aligned(2))) ListPointer<Value, VectorListLayout::DELTAN, Align> {
  unsigned base;
  Pointer<const unsigned, VectorLayout::SCALED_PTR32> table;

public:
  unsigned size() const { return base >> 20; }
  RowPlace<Value> row(unsigned index) const {
    const unsigned entry = table.address()[index];
    return {(Value *)((base & 0xfffff) + (entry & 0x3ffff)), entry >> 18};
  }
};

} // namespace detail
} // namespace poplar
