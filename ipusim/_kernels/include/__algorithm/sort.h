// libc++ keeps its sort of plain numbers in a compiled library, which a tile does not have.
#pragma once

#include <__config>

_LIBCPP_BEGIN_NAMESPACE_STD
// libc++ goes on to declare the instances `extern`, so a definition is of use only inlined.
template <class _Compare, class _Pointer>
inline __attribute__((always_inline)) void __sort(_Pointer, _Pointer, _Compare);
_LIBCPP_END_NAMESPACE_STD

#include_next <__algorithm/sort.h>

template <class _Compare, class _Pointer>
inline void std::__sort(_Pointer __first, _Pointer __last, _Compare) {
  typedef decltype(*__first) _Number;
  std::sort(__first, __last, [](_Number __a, _Number __b) { return __a < __b; });
}
