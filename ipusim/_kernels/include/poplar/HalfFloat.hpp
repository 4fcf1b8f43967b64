// Stands in for the SDK header of this name. The compiler itself knows the type half.
#pragma once

#include <ipudef.h>
#include <limits>
#include <poplar/IeeeHalf.hpp>

template <> class std::numeric_limits<half> : public std::numeric_limits<float> {
public:
  static constexpr int digits = 11, digits10 = 3, max_digits10 = 5;
  static constexpr int min_exponent = -13, min_exponent10 = -4;
  static constexpr int max_exponent = 16, max_exponent10 = 4;

  static constexpr half min() noexcept { return 0x1p-14f; }
  static constexpr half max() noexcept { return 65504.0f; }
  static constexpr half lowest() noexcept { return -65504.0f; }
  static constexpr half epsilon() noexcept { return 0x1p-10f; }
  static constexpr half round_error() noexcept { return 0.5f; }
  static constexpr half denorm_min() noexcept { return 0x1p-24f; }
  static constexpr half infinity() noexcept { return __builtin_inff(); }
  static constexpr half quiet_NaN() noexcept { return __builtin_nanf(""); }
  static constexpr half signaling_NaN() noexcept {
    return __builtin_bit_cast(half, static_cast<unsigned short>(0x7d00));
  }
};
