"""Makes the dispatches of the library's operations from lists of sizes, types and plans."""

from __future__ import annotations

import contextlib
import itertools
import math
import re
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ipusim._base.arguments import check_count
from ipusim._base.errors import OutOfMemory, UsageError
from ipusim._base.target import Target, find_target
from ipusim._sweep.dispatch import MOST_DISPATCHES, Dispatch, Operation
from ipusim._sweep.products import DTYPES, Conv2d, Matmul, Problem, ProductTask, Types, check_fits
from ipusim.graph import Graph
from ipusim.ops import MatmulPlan, matmul_plans

Sizes = int | Iterable[int]
Plans = int | MatmulPlan | Iterable[MatmulPlan | None] | None

DEFAULT_DTYPES = ("f16", "f32")
DEFAULT_PLANS = 2

_LARGEST_SIZE = 2**40
_MOST_PLANS = 1000
_TYPE_NAMES = {"half": "f16", "fp16": "f16", "float": "f32", "fp32": "f32", "int": "i32"}
_TYPE_NAMES |= {spelt: name for name, dtype in DTYPES.items() for spelt in (name, dtype.name)}


def matmul(
    m: Sizes,
    n: Sizes,
    k: Sizes,
    *,
    dtypes: Any = DEFAULT_DTYPES,
    partials: Any = None,
    plans: Plans = DEFAULT_PLANS,
    target: str | Target = "ipu2",
    tiles: int | None = None,
) -> list[Dispatch]:
    """Makes the dispatches of [m, k] @ [k, n], for every combination of sizes, types and plans.

    dtypes: NumPy types, names such as "f16", or the three of a dispatch, such as "f16t_f16n_f32t".
    partials: the types in which to sum; by default, all that the operands allow.
    plans: how many of the planner's best to try, or a list of `MatmulPlan`s. None is its choice.
    tiles: makes the chip smaller.
    """
    return DispatchGenerator(dtypes, partials, plans, target, tiles).generate_all(
        matmul_problems(None, m, n, k)
    )


def batch_matmul(
    batch: Sizes,
    m: Sizes,
    n: Sizes,
    k: Sizes,
    *,
    dtypes: Any = DEFAULT_DTYPES,
    partials: Any = None,
    plans: Plans = DEFAULT_PLANS,
    target: str | Target = "ipu2",
    tiles: int | None = None,
) -> list[Dispatch]:
    """Makes the dispatches of [batch, m, k] @ [batch, k, n]. The keywords are `matmul`'s."""
    problems = matmul_problems(_sizes(batch, "batch"), m, n, k)
    return DispatchGenerator(dtypes, partials, plans, target, tiles).generate_all(problems)


def conv2d(
    m: int | Iterable[int | tuple[int, int]],
    n: Sizes,
    k: Sizes,
    *,
    batch: Sizes = 1,
    filters: int | Iterable[int | tuple[int, int]] = 3,
    stride: Sizes = 1,
    padding: str = "same",
    dtypes: Any = DEFAULT_DTYPES,
    partials: Any = None,
    plans: Plans = DEFAULT_PLANS,
    target: str | Target = "ipu2",
    tiles: int | None = None,
) -> list[Dispatch]:
    """Makes the dispatches that convolve images of m pixels and k channels into n channels.

    m: pixels, made as nearly square as they divide, or a list of (height, width).
    filters: sides of square filters, or a list of (height, width).
    padding: "same" or "valid". The other keywords are `matmul`'s.
    """
    problems = conv2d_problems(batch, m, n, k, filters, stride, padding)
    return DispatchGenerator(dtypes, partials, plans, target, tiles).generate_all(problems)


def matmul_problems(batch: Sizes | None, m: Sizes, n: Sizes, k: Sizes) -> list[Problem]:
    batches = [None] if batch is None else _sizes(batch, "batch")
    lists = [batches, _sizes(m, "m"), _sizes(n, "n"), _sizes(k, "k")]
    return list(itertools.starmap(Matmul, combinations(lists)))


def conv2d_problems(
    batch: Sizes, m: Any, n: Sizes, k: Sizes, filters: Any, stride: Sizes, padding: str
) -> list[Problem]:
    if padding not in ("same", "valid"):
        raise UsageError(f'padding must be "same" or "valid", not {padding!r}')
    images = [_pair(one, "m") or _nearly_square(_size(one, "m")) for one in as_list(m, "m")]
    taps = [_pair(f, "filters") or (_size(f, "filters"),) * 2 for f in as_list(filters, "filters")]
    batches, inputs, outputs = _sizes(batch, "batch"), _sizes(k, "k"), _sizes(n, "n")
    every = combinations(
        [batches, images, inputs, outputs, taps, _sizes(stride, "stride"), [padding]]
    )
    return list(itertools.starmap(Conv2d, every))


class DispatchGenerator:
    """Checks the types, plans and chip of a sweep, and turns each problem into dispatches."""

    def __init__(
        self, dtypes: Any, partials: Any, plans: Any, target: str | Target, tiles: Any
    ) -> None:
        self._target = find_target(target)
        most = self._target.tiles
        self._tiles = most if tiles is None else check_count(tiles, "tiles", 1, most)
        self._graph = Graph(self._target.name, tiles_per_ipu=self._tiles)
        self._variants = _variants(dtypes, partials)
        self._given_plans: list[MatmulPlan | None] = []
        if isinstance(plans, int | np.integer):
            self._plan_count = check_count(plans, "plans", 1, _MOST_PLANS)
            return
        given = as_list(plans, "plans")
        if not all(plan is None or isinstance(plan, MatmulPlan) for plan in given):
            raise UsageError(f"plans must be a count or a list of MatmulPlans, not {plans!r}")
        self._given_plans = list(dict.fromkeys(given))
        self._plan_count = len(self._given_plans)

    def check_dispatch_count(self, problems: Sequence[Problem]) -> None:
        check_dispatch_count(len(problems) * len(self._variants) * self._plan_count)

    def generate_all(self, problems: Sequence[Problem]) -> list[Dispatch]:
        self.check_dispatch_count(problems)
        return [
            dispatch for problem in dict.fromkeys(problems) for dispatch in self.generate(problem)
        ]

    def generate(self, problem: Problem) -> list[Dispatch]:
        chip, flops = (self._target, self._tiles), 2 * math.prod(problem.product)
        dispatches = []
        for types, partials in self._variants:
            if isinstance(problem, Conv2d) and types.layouts != "tt":
                raise UsageError(f"conv2d takes row-major operands (t), unlike {types}")
            name = f"{problem.kind}_{problem.label}_{types}"
            operation = Operation(name, problem.kind, *chip, flops, str(types), problem.sizes)
            for plan in self._given_plans or self._best_plans(problem, types, partials):
                split = "auto" if plan is None else str(plan).removeprefix("tiles_")
                configuration = f"tile_config_{split}_partials_{partials}"
                task = partial(ProductTask, problem, types, *chip, partials, plan)
                dispatches.append(Dispatch(operation, configuration, task, partials))
        return dispatches

    def _best_plans(
        self, problem: Problem, types: Types, partials: str
    ) -> Sequence[MatmulPlan | None]:
        batch, m, n, k = problem.product
        options: dict[str, Any] = {"partials": DTYPES[partials], "count": self._plan_count}
        try:
            check_fits(problem, types, self._target, self._tiles)
            return matmul_plans(
                self._graph, DTYPES[types.operands], m, k, n, batch=batch, **options
            )
        except (OutOfMemory, UsageError):
            return [None]  # running it gives the reason its row


def as_list(given: Any, what: str) -> list[Any]:
    """Returns one value or several as a list. An empty or endless iterable is a UsageError."""
    is_single = isinstance(given, str | bytes) or not np.iterable(given)
    values = [given] if is_single else list(itertools.islice(given, MOST_DISPATCHES + 1))
    if not values:
        raise UsageError(f"{what} is empty")
    check_dispatch_count(len(values))
    return values


def combinations(lists: Sequence[Sequence[Any]]) -> list[tuple[Any, ...]]:
    check_dispatch_count(math.prod(map(len, lists)))
    return list(itertools.product(*lists))


def check_dispatch_count(count: int) -> None:
    if count > MOST_DISPATCHES:
        raise UsageError(
            f"that makes more than {MOST_DISPATCHES:,} dispatches, the most in one sweep;"
            " take longer steps, or fewer types or configurations"
        )


def _size(given: Any, what: str) -> int:
    return check_count(given, what, 1, _LARGEST_SIZE)


def _sizes(given: Any, what: str) -> list[int]:
    return [_size(size, what) for size in as_list(given, what)]


def _pair(given: Any, what: str) -> tuple[int, ...] | None:
    if not isinstance(given, tuple | list):
        return None
    if len(given) != 2:
        raise UsageError(f"each of {what} is a number or (height, width), not {given!r}")
    return tuple(_sizes(given, what))


def _nearly_square(pixels: int) -> tuple[int, int]:
    heights = np.arange(1, math.isqrt(pixels) + 1)
    height = int(heights[pixels % heights == 0][-1])
    return height, pixels // height


def _variants(dtypes: Any, partials: Any) -> list[tuple[Types, str]]:
    """Pairs each set of types with each of the wanted partials that it allows."""
    all_types = dict.fromkeys(map(_types, as_list(dtypes, "dtypes")))
    wanted = DTYPES if partials is None else list(map(_type_name, as_list(partials, "partials")))
    variants = [
        (types, sums)
        for types in all_types
        for sums in (("f32", "f16") if types.operands == "f16" else (types.operands,))
        if sums in wanted
    ]
    if not variants:
        raise UsageError(
            f"none of the dtypes can have {' or '.join(wanted)} partials: f16 operands are summed"
            " in f16 or f32, and others in their own type"
        )
    return variants


def _types(given: Any) -> Types:
    if not isinstance(given, str) or given.lower() in _TYPE_NAMES:
        return Types(_type_name(given), _type_name(given))
    parts = [re.fullmatch(r"(.*\d)([tn]?)|(.*)", p, re.S) for p in given.lower().split("_")]
    names = [_type_name(part[1] or part[3]) for part in parts if part]
    layouts = "".join(part[2] or "t" for part in parts if part)
    if len(parts) == 1:
        names, layouts = names * 3, layouts * 2 + "t"
    if len(names) != 3 or names[0] != names[1] or layouts[2] != "t":
        raise UsageError(
            f"{given!r} must name two operands of one type and a row-major result, as"
            " f16t_f16n_f32t does"
        )
    if names[2] != names[0] and names[::2] != ["f16", "f32"]:
        raise UsageError(f"{names[0]} operands cannot give an {names[2]} result")
    return Types(names[0], names[2], layouts[:2])


def _type_name(given: Any) -> str:
    spelt = given.lower() if isinstance(given, str) else None
    if spelt is None:
        with contextlib.suppress(TypeError, ValueError):
            spelt = np.dtype(given).name
    if spelt not in _TYPE_NAMES:
        raise UsageError(f"the types are {', '.join(DTYPES)}, not {given!r}")
    return _TYPE_NAMES[spelt]
