// Stands in for the SDK header of this name: a half whose bits can be read.
#pragma once

namespace poplar {

class IeeeHalf {
  half value;

public:
  IeeeHalf() = default;
  IeeeHalf(float value) : value(value) {}
  operator float() const { return value; }

  unsigned short bit16() const { return __builtin_bit_cast(unsigned short, value); }
  static IeeeHalf fromBits(unsigned short bits) { return __builtin_bit_cast(IeeeHalf, bits); }
};

} // namespace poplar
