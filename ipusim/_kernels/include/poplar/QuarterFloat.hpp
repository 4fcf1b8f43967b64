// Stands in for the SDK header of this name: FP8 values, converted in software.
#pragma once

#include <ipusim/fields.hpp>

struct quarter_metadata {
  enum Format : unsigned char { f152, f143 } fmt;
  signed char scale;
};

namespace poplar {

using ::quarter;
using ::quarter_metadata;

inline quarter_metadata unpackMetadata(const MetadataType *metadata) {
  const auto scale = static_cast<signed char>(*metadata << 2) >> 2;
  return {quarter_metadata::Format(*metadata >> 7), static_cast<signed char>(scale)};
}

namespace detail {

// Each format has one NaN, where negative zero would be, and no infinity.
struct QuarterFormat {
  static constexpr unsigned char nan = 0x80, largest = 0x7f;
  int fractionBits, leastExponent; // The second is that of the least normal number.

  QuarterFormat(quarter_metadata metadata)
      : fractionBits(metadata.fmt == quarter_metadata::f143 ? 3 : 2),
        leastExponent((metadata.fmt == quarter_metadata::f143 ? -7 : -15) + metadata.scale) {}

  // Returns the gap between neighbours that lie `binades` above the least normal number.
  float spacing(int binades) const {
    return __builtin_bit_cast(float, (127 + leastExponent + binades - fractionBits) << 23);
  }
};

} // namespace detail

inline float toFloat(quarter value, quarter_metadata metadata) {
  const detail::QuarterFormat format(metadata);
  if (value.bits == format.nan)
    return __builtin_nanf("");
  const int code = value.bits & format.largest, exponent = code >> format.fractionBits;
  const int binades = exponent ? exponent - 1 : 0;
  const float magnitude = (code - (binades << format.fractionBits)) * format.spacing(binades);
  return value.bits >> 7 ? -magnitude : magnitude;
}

inline half toHalf(quarter value, quarter_metadata metadata) { return toFloat(value, metadata); }

// Rounds to nearest, and ties to even. What is too large becomes NaN, or else saturates.
inline quarter toQuarter(float value, quarter_metadata metadata, bool nanOnOverflow = true) {
  const detail::QuarterFormat format(metadata);
  const unsigned bits = __builtin_bit_cast(unsigned, value);
  const int exponent = int(bits >> 23 & 0xff) - 127;
  if (exponent == 128)
    return {format.nan};
  const int binades = exponent > format.leastExponent ? exponent - format.leastExponent : 0;
  int code = binades << format.fractionBits;
  if (code <= format.largest)
    code += int(__builtin_rintf(__builtin_fabsf(value) / format.spacing(binades)));
  if (code > format.largest && nanOnOverflow)
    return {format.nan};
  if (code > format.largest)
    code = format.largest;
  return {static_cast<unsigned char>(code ? bits >> 31 << 7 | code : 0)};
}

} // namespace poplar
