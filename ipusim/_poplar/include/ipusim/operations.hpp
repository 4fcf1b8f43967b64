// Lists the element-wise operations: popops' function, its class in an expression, and ours.
#pragma once

// clang-format off
#define IPUSIM_UNARY_OPERATIONS(X) \
  X(abs, Abs, abs) X(bitwiseNot, BitwiseNot, bitwise_not) X(ceil, Ceil, ceil) X(cos, Cos, cos) \
  X(erf, Erf, erf) X(exp, Exp, exp) X(floor, Floor, floor) X(inv, Inv, reciprocal) \
  X(isFinite, IsFinite, isfinite) X(log, Log, log) X(logicalNot, Not, logical_not) \
  X(neg, Neg, neg) X(rsqrt, Rsqrt, rsqrt) X(sigmoid, Sigmoid, sigmoid) X(signum, Signum, sign) \
  X(sin, Sin, sin) X(sqrt, Sqrt, sqrt) X(square, Square, square) X(tanh, Tanh, tanh) \
  X(exp2, Exp2, exp2) X(nearbyint, NearbyInt, rint) X(asin, Asin, arcsin) X(cbrt, Cbrt, cbrt) \
  X(expm1, Expm1, expm1) X(log1p, Log1p, log1p) X(tan, Tan, tan)

#define IPUSIM_BINARY_OPERATIONS(X) \
  X(add, Add, add) X(sub, Sub, sub) X(mul, Mul, mul) X(div, Divide, div) X(rem, Rem, rem) \
  X(pow, Pow, pow) X(max, Max, maximum) X(min, Min, minimum) X(atan2, Atan2, arctan2) \
  X(eq, Equal, equal) X(neq, NotEqual, not_equal) X(lt, Lt, less) X(lteq, Lte, less_equal) \
  X(gt, Gt, greater) X(gteq, Gte, greater_equal) \
  X(logicalAnd, And, logical_and) X(logicalOr, Or, logical_or) \
  X(bitwiseAnd, BitwiseAnd, bitwise_and) X(bitwiseOr, BitwiseOr, bitwise_or) \
  X(bitwiseXor, BitwiseXor, bitwise_xor) \
  X(shiftLeft, Shl, left_shift) X(shiftRight, Shr, logical_right_shift) \
  X(shiftRightSignExtend, ShrSE, right_shift)
// clang-format on
