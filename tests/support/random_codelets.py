"""Random codelets of floats, halves, vectors, loops, calls and more variables than registers.

Each is written twice from one tree: as C++, and as Python over NumPy's scalars.
"""

import random

import numpy as np

LENGTH = 256
TYPES = {
    "unsigned": (np.uint32, 1),
    "float": (np.float32, 1),
    "half": (np.float16, 1),
    "float2": (np.float32, 2),
    "half2": (np.float16, 2),
    "half4": (np.float16, 4),
}
ARRAYS = {"unsigned": "u", "float": "f", "half": "h"}
# Halves cannot overflow while each variable stays within this bound.
BOUND = 4

PRELUDE = f"""
#include <poplar/Vertex.hpp>
#include <ipudef.h>
using namespace poplar;
template <class T> T spread(float x) {{ return T{{}} + (half)x; }}
template <class T> T bound(T x) {{
  x = __builtin_elementwise_minnum(x, spread<T>({BOUND}));
  return __builtin_elementwise_maxnum(x, spread<T>(-{BOUND}));
}}
template <> unsigned bound(unsigned x) {{ return x; }}
template <class T, class A, class B, class C, class D, class E>
[[gnu::noinline]] T sixth(A a, B b, C c, D d, E e, T x) {{
  asm volatile("" : : "r"(a), "r"(b), "r"(c));
  asm volatile("" : : "r"(d), "r"(e));
  return x;
}}
inline float asm_add(float a, float b) {{
  asm("f32add %0, %0, %1" : "+r"(a) : "r"(b) : "$m0", "$a1");
  return a;
}}
struct Random : Vertex {{
  InOut<Vector<unsigned, VectorLayout::ONE_PTR, 8>> us;
  InOut<Vector<float, VectorLayout::ONE_PTR, 8>> fs;
  InOut<Vector<half, VectorLayout::ONE_PTR, 8>> hs;
  unsigned n;
  bool compute() {{
    unsigned *u = (unsigned *)__builtin_assume_aligned(&us[0], 8);
    float *f = (float *)__builtin_assume_aligned(&fs[0], 8);
    half *h = (half *)__builtin_assume_aligned(&hs[0], 8);
"""


def rounded(type, value):
    """Gives a value its type. The tile flushes floats that are subnormal."""
    value = np.asarray(value).astype(TYPES[type][0])
    if value.dtype == np.float32:
        value = np.where(np.abs(value) < np.finfo(np.float32).tiny, value * 0, value)
    return value[()]


def bound(value):
    return value if value.dtype == np.uint32 else np.clip(value, -BOUND, BOUND)


def element_of(type):
    return type.rstrip("24")


class Codelet:
    """`cpp` is its source, and `expected` runs it in Python."""

    def __init__(self, seed):
        self._random = random.Random(seed)
        self._cpp, self._python, self._depth, self._indexes = [], [], 0, []
        self._variables = {type: [] for type in TYPES}
        self._types = [*ARRAYS, *self._random.sample(list(TYPES)[3:], self._random.randint(0, 3))]
        self._has_calls = seed % 3 == 0
        for type in self._types:
            for number in range(self._random.randint(1, 12 if type == "unsigned" else 5)):
                cpp, python = self._element(type)
                self._line(f"{type} {type}_{number} = {cpp};", f"{type}_{number} = {python}")
                self._variables[type].append(f"{type}_{number}")
        self._statements(10)
        for offset, (type, names) in enumerate(self._variables.items()):
            for number, name in enumerate(names):
                self._store(type, (name, name), str(4 * (5 * offset + number)))
        self.cpp = PRELUDE + "\n".join(self._cpp) + "\n    return true;\n  }\n};\n"
        numbers = np.random.default_rng(seed)
        self.state = {
            "us": numbers.integers(0, 2**32, LENGTH, np.uint32),
            "fs": numbers.uniform(-BOUND, BOUND, LENGTH).astype(np.float32),
            "hs": numbers.uniform(-BOUND, BOUND, LENGTH).astype(np.float16),
            "n": int(numbers.integers(0, 12)),
        }

    def expected(self):
        arrays = {name: self.state[f"{name}s"].copy() for name in ARRAYS.values()}
        names = {"np": np, "rounded": rounded, "bound": bound, "n": self.state["n"], **arrays}
        with np.errstate(all="ignore"):
            exec("\n".join(self._python), names)
        return {f"{name}s": array for name, array in arrays.items()}

    def _line(self, cpp, python):
        self._cpp.append("  " * (self._depth + 2) + cpp)
        self._python.append(" " * self._depth + python)

    def _block(self, cpp, python, fill):
        self._line(f"{cpp} {{", f"{python}:")
        self._depth += 1
        fill()
        self._line("}", "pass")
        self._depth -= 1

    def _statements(self, count):
        for _ in range(count):
            choice, type = self._random.random(), self._random.choice(self._types)
            if choice < 0.2 and len(self._indexes) < 2:
                self._loop()
            elif choice < 0.3 and not self._indexes:
                self._element_wise_loop()
            elif choice < 0.4 and self._depth < 3:
                cpp, python = self._condition()
                self._block(f"if ({cpp})", f"if {python}", lambda: self._statements(2))
                if self._indexes and choice < 0.32:
                    self._block("else", "else", lambda: self._line("break;", "break"))
            elif choice < 0.6:
                self._store(type, self._expression(type, 2), self._index(type))
            else:
                name, (cpp, python) = self._variable(type), self._expression(type, 2)
                self._line(f"{name} = bound({cpp});", f"{name} = bound({python})")

    def _loop(self):
        index, step = f"i{len(self._indexes)}", self._random.randint(1, 3)
        end = self._random.choice(["n", "(n & 15)", "(n | 1)", "11"])
        cpp, python = (
            f"unsigned {index} = 0; {index} < {end}; {index} += {step}",
            f"0, {end}, {step}",
        )
        if step == 3:
            cpp = f"int {index} = {end}; {index} > 0; {index} -= 2"
            python = f"{end}, 0, -2"
        self._indexes.append(index)
        size = self._random.randint(1, 5)
        self._block(
            f"for ({cpp})", f"for {index} in range({python})", lambda: self._statements(size)
        )
        self._indexes.pop()

    def _element_wise_loop(self):
        """Writes a loop that may be vectorised, and whose arrays may overlap in any way."""
        type, other = self._random.choice(["float", "half"]), self._random.choice("fh")
        starts = [self._random.choice(["0", "4", "2", "1", "8 * (n & 1)", "4 * n"]) for _ in "abc"]
        array = ARRAYS[type]
        target, first = f"{array}[{starts[0]} + i]", f"{array}[{starts[1]} + i]"
        second = f"{other}[{starts[2]}{self._random.choice([' + i', ''])}]"
        cpp = f"{target} = bound<{type}>({first} * ({type}){second});"
        python = f"{target} = bound(rounded('{type}', {first} * rounded('{type}', {second})))"
        header = "for (unsigned i = 0; i < 2 * n + 1; ++i)", "for i in range(2 * n + 1)"
        self._block(*header, lambda: self._line(cpp, python))

    def _index(self, type):
        terms = [f"{self._random.choice(['1', '1', '2', '(n & 1)'])} * {i}" for i in self._indexes]
        terms = self._random.sample(terms, self._random.randint(0, len(terms)))
        chosen = " + ".join([*terms, str(self._random.randint(0, 6))])
        return f"{TYPES[type][1]} * ({chosen})"

    def _place(self, type, index):
        array, lanes = ARRAYS[element_of(type)], TYPES[type][1]
        if lanes == 1:
            return f"{array}[{index}]", f"{array}[{index}]"
        return f"*({type} *)&{array}[{index}]", f"{array}[{index}:][:{lanes}]"

    def _element(self, type):
        cpp, python = self._place(type, self._index(type))
        return cpp, f"{python}.copy()"

    def _store(self, type, value, index):
        cpp, python = self._place(type, index)
        self._line(f"{cpp} = bound({value[0]});", f"{python} = bound({value[1]})")

    def _variable(self, type):
        return self._random.choice(self._variables[type])

    def _condition(self):
        type, op = self._random.choice(list(ARRAYS)), self._random.choice(["<", ">=", "!="])
        first, second = self._expression(type, 0), self._expression(type, 1)
        return f"{first[0]} {op} {second[0]}", f"{first[1]} {op} {second[1]}"

    def _expression(self, type, depth):
        choice = self._random.random()
        if depth == 0:
            return self._element(type) if choice < 0.3 else (self._variable(type),) * 2
        (a, x), (b, y) = (self._expression(type, depth - 1) for _ in range(2))
        if choice < 0.55:
            op = self._random.choice("+-*^&" if type == "unsigned" else "+-*")
            cpp, python = f"{a} {op} {b}", f"{x} {op} {y}"
        elif choice < 0.65:
            test = self._condition() if depth > 1 else ("n < 6", "n < 6")
            cpp, python = f"{test[0]} ? {a} : {b}", f"{x} if {test[1]} else {y}"
        elif choice < 0.72 and self._has_calls:
            others = ", ".join(self._variable(self._random.choice(self._types)) for _ in range(5))
            cpp, python = f"sixth({others}, {a})", x
        elif choice < 0.76 and type == "float":
            cpp, python = f"asm_add({a}, {b})", f"{x} + {y}"
        elif choice < 0.82:
            number = self._random.choice([3, 70000] if type == "unsigned" else [0.5, 0.3, -1.25])
            scalar = f"rounded('{element_of(type)}', {number})"
            cpp, python = f"{a} * ({element_of(type)}){number}", f"{x} * {scalar}"
        else:
            cpp, python = self._conversion(type)
        return f"({type})({cpp})", f"rounded('{type}', {python})"

    def _conversion(self, type):
        element, lanes = element_of(type), TYPES[type][1]
        if lanes > 1:
            parts = [self._conversion(element) for _ in range(lanes)]
            cpp = ", ".join(f"({element})({part[0]})" for part in parts)
            return f"{type}{{{cpp}}}", f"[{', '.join(part[1] for part in parts)}]"
        source = self._random.choice(self._types)
        name = self._variable(source)
        if TYPES[source][1] > 1:
            name += f"[{self._random.randrange(TYPES[source][1])}]"
        if source == "unsigned":
            return f"({name} % 5)", f"({name} % 5)"
        return (
            (f"(unsigned)({name} * {name})", f"int({name} * {name})")
            if type == "unsigned"
            else (name, name)
        )
