// Declares the expressions of popops::map. Each is a list of an operation and its operands.
#pragma once

#include <ipusim/library.hpp>
#include <ipusim/operations.hpp>

namespace popops {
namespace expr {

class Expr {
  public:
    poplar::detail::Message encoded;

  protected:
    template <class... Items> explicit Expr(const char *operation, const Items &...items) {
        encoded.putList(operation, items...);
    }
};

struct Any : Expr {
    Any(const Expr &expression) : Expr(expression) {}
    template <class Value, class = poplar::detail::IfNumber<Value>>
    Any(Value value) : Expr("constant", value) {}
};

struct Const : Expr {
    template <class Value, class = poplar::detail::IfNumber<Value>>
    explicit Const(Value value) : Expr("constant", value) {}
};

struct PlaceHolder : Expr {
    explicit PlaceHolder(unsigned number) : Expr("placeholder", number) {}
};

const PlaceHolder _1(1), _2(2), _3(3), _4(4), _5(5), _6(6), _7(7), _8(8), _9(9), _10(10);

struct Cast : Expr {
    Cast(const Any &a, const poplar::Type &type) : Expr("cast", a.encoded, type) {}
};

struct Select : Expr {
    Select(const Any &a, const Any &b, const Any &condition)
        : Expr("where", condition.encoded, a.encoded, b.encoded) {}
};

struct Clamp : Expr {
    Clamp(const Any &a, const Any &low, const Any &high)
        : Expr("clip", a.encoded, low.encoded, high.encoded) {}
};

#define IPUSIM_UNARY(function, Class, ours)                                                        \
    struct Class : Expr {                                                                          \
        explicit Class(const Any &a) : Expr(#ours, a.encoded) {}                                   \
    };
#define IPUSIM_BINARY(function, Class, ours)                                                       \
    struct Class : Expr {                                                                          \
        Class(const Any &a, const Any &b) : Expr(#ours, a.encoded, b.encoded) {}                   \
    };
#define IPUSIM_OPERATOR(symbol, Class)                                                             \
    inline Class operator symbol(const Any &a, const Any &b) { return Class(a, b); }

// clang-format off
IPUSIM_UNARY_OPERATIONS(IPUSIM_UNARY)
IPUSIM_BINARY_OPERATIONS(IPUSIM_BINARY)
IPUSIM_UNARY(, IsInf, isinf) IPUSIM_UNARY(, IsNaN, isnan) IPUSIM_UNARY(, Trunc, trunc)
IPUSIM_OPERATOR(+, Add) IPUSIM_OPERATOR(-, Sub) IPUSIM_OPERATOR(*, Mul) IPUSIM_OPERATOR(/, Divide)
IPUSIM_OPERATOR(%, Rem) IPUSIM_OPERATOR(==, Equal) IPUSIM_OPERATOR(!=, NotEqual)
IPUSIM_OPERATOR(<, Lt) IPUSIM_OPERATOR(<=, Lte) IPUSIM_OPERATOR(>, Gt) IPUSIM_OPERATOR(>=, Gte)
IPUSIM_OPERATOR(&&, And) IPUSIM_OPERATOR(||, Or) IPUSIM_OPERATOR(<<, Shl)
IPUSIM_OPERATOR(&, BitwiseAnd) IPUSIM_OPERATOR(|, BitwiseOr) IPUSIM_OPERATOR(^, BitwiseXor)
inline Neg operator-(const Expr &a) { return Neg(a); }
inline Not operator!(const Expr &a) { return Not(a); }
inline BitwiseNot operator~(const Expr &a) { return BitwiseNot(a); }
// clang-format on

#undef IPUSIM_UNARY
#undef IPUSIM_BINARY
#undef IPUSIM_OPERATOR

} // namespace expr
} // namespace popops
