"""`ipusim sweep`: generates, verifies and profiles dispatches."""

from __future__ import annotations

import argparse
import json
import re
import sys
from typing import Any

from ipusim._base.errors import UsageError
from ipusim._base.files import check_output
from ipusim._base.target import TARGETS
from ipusim._base.text import printable
from ipusim._cli.ranges import sizes
from ipusim._records.sweep import DOES_NOT_FIT, OK
from ipusim._report.figures import new_figure
from ipusim._report.progress import progress_bar
from ipusim._report.sweep import print_rows
from ipusim._sweep import generate
from ipusim._sweep.dispatch import Dispatch
from ipusim._sweep.products import Problem
from ipusim._sweep.results import Results
from ipusim._sweep.run import DEFAULT_WAIT, Sweep
from ipusim._sweep.select import compile_patterns, matching
from ipusim.ops import MatmulPlan

JSON_VERSION = 1

_OPERATIONS = ("matmul", "batch_matmul", "conv2d")
_OTHER_NAMES = {"batched_matmul": "batch_matmul", "bmm": "batch_matmul", "conv": "conv2d"}
# For each operation: the (m, n, k) when no size is given. The middle one fills in for any left out.
_DEFAULT_SHAPES = {
    "matmul": [(128, 128, 128), (256, 256, 256), (512, 512, 512)],
    "batch_matmul": [(64, 64, 64), (128, 128, 128), (256, 256, 256)],
    "conv2d": [(256, 32, 32), (1024, 32, 32), (4096, 32, 32)],
}
_DEFAULT_BATCH = 4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "SIZES are numbers or first:last:step, between commas; a range includes last."
    parser.add_argument(
        "operations",
        nargs="+",
        type=_operations,
        metavar="OPERATION",
        help=f"{', '.join(_OPERATIONS)} or all",
    )
    add = parser.add_argument_group("shapes").add_argument
    for size, meaning in {
        "m": "rows of the result; for conv2d, pixels of an image",
        "n": "columns of the result; for conv2d, output channels",
        "k": "the summed length; for conv2d, input channels",
    }.items():
        add(f"--{size}", f"--problem-{size}", f"-{size}", type=sizes, metavar="SIZES", help=meaning)
    batch = ("--batch", "--batch-count", "--batch_count")
    add(*batch, type=sizes, metavar="SIZES", help="of batch_matmul (4) or conv2d (1)")
    add("--image", type=_rectangles, metavar="HxW,...", help="conv2d's images, in place of --m")
    add("--filter", type=_rectangles, metavar="HxW,...", help="conv2d's filters (3x3)")
    add("--stride", type=sizes, metavar="SIZES", help="of conv2d (1)")
    add("--padding", choices=("same", "valid"), help="of conv2d (same)")

    add = parser.add_argument_group("types and tuning configurations").add_argument
    add("--dtypes", "--dtype", type=_words, metavar="TYPES", help="f16, f32 or i32 (f16,f32)")
    for side in ("lhs", "rhs", "result"):
        add(f"--{side}", metavar="TYPE", help="such as f16t (row-major) or f16n (column-major)")
    add("--partials", type=_words, metavar="TYPES", help="types of the sums (all that apply)")
    add(
        "--plans",
        type=_plans,
        default=generate.DEFAULT_PLANS,
        help="how many of the planner's best to try (%(default)s); or auto, or BxMxKxN,...",
    )
    add("--target", default="ipu2", help=f"{', '.join(TARGETS)} (%(default)s)")
    add("--tiles", type=int, metavar="N", help="a smaller chip")

    add = parser.add_argument_group("running").add_argument
    add(
        "--dispatches",
        "--dispatch",
        action="append",
        metavar="REGEX,...",
        help="only those whose names hold a match",
    )
    add("--list", action="store_true", help="print the dispatches' names, and run nothing")
    add("--no-verify", dest="verify", action="store_false", help="do not compare with NumPy")
    truth: dict[str, Any] = {"type": _truth, "nargs": "?", "const": True, "default": True}
    add("--verify", "--verification-enabled", **truth, metavar="BOOL", help="false is --no-verify")
    add("--profiling-enabled", **truth, help=argparse.SUPPRESS)  # cycles come with every run
    add("-j", "--jobs", "--threads", type=int, metavar="N", help="local cores to use (all)")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler's workers")
    add(
        "--wait",
        type=float,
        default=DEFAULT_WAIT,
        metavar="SECONDS",
        help="for which the scheduler may be without workers (%(default)g)",
    )

    add = parser.add_argument_group("results").add_argument
    add("-o", "--output", metavar="FILE", help="write CSV, and resume from the rows that it holds")
    resume: dict[str, Any] = {"action": argparse.BooleanOptionalAction, "default": True}
    add("--resume", **resume, help="reuse the file's finished rows, or run them again")
    add("--plot", metavar="FILE", help="draw the results, as .png, .svg or .pdf")
    add("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> int:
    if arguments.plot is not None:
        new_figure(arguments.plot)
        check_output(arguments.plot, inputs=[arguments.output] if arguments.output else [])
    dispatches = _dispatches(arguments)
    if arguments.list:
        names = [dispatch.name for dispatch in dispatches]
        listing = json.dumps({"version": JSON_VERSION, "dispatches": names}, indent=2)
        print(listing if arguments.json else "\n".join(map(printable, names)))
        return 0
    output = arguments.output
    sweep = Sweep(dispatches, verify=arguments.verify, output=output, resume=arguments.resume)
    try:
        sweep.run(arguments.jobs, arguments.scheduler, arguments.wait)
    except (KeyboardInterrupt, UsageError) as stop:
        if done := len((so_far := sweep.results()).rows):
            _print(so_far, len(dispatches), arguments)
            advice = "With --output FILE, a sweep can resume."
            if output:
                advice = f"Run it again to resume from {output}."
            is_saved = isinstance(stop, KeyboardInterrupt) or arguments.scheduler
            note = f"ipusim: {done} of {len(dispatches)} dispatches finished."
            print(f"{note} {advice}" if is_saved else note, file=sys.stderr)
        raise
    results = sweep.results()
    _print(results, len(dispatches), arguments)
    if arguments.plot is not None:
        results.plot(arguments.plot)
    if bad := [row for row in results.rows if row.status not in (OK, DOES_NOT_FIT)]:
        print(
            f"ipusim: error: {len(bad)} of {len(dispatches)} dispatches failed; the first is"
            f" {printable(bad[0].dispatch)}: {bad[0].reason}",
            file=sys.stderr,
        )
    return 1 if bad else 0


def _print(results: Results, total: int, arguments: argparse.Namespace) -> None:
    if arguments.json:
        report = {
            "version": JSON_VERSION,
            "complete": len(results.rows) == total,
            "resumed": results.resumed,
            "best": {name: row.configuration for name, row in results.best.items()},
            "rows": [row._asdict() for row in results.rows],
        }
        print(json.dumps(report, indent=2))
        return
    print_rows(results.rows)
    if results.resumed:
        print(f"Resumed: {results.resumed} of them came from {arguments.output}.")


def _dispatches(arguments: argparse.Namespace) -> list[Dispatch]:
    patterns = None if arguments.dispatches is None else compile_patterns(arguments.dispatches)
    operations = list(dict.fromkeys(name for names in arguments.operations for name in names))
    _refuse_unused_flags(operations, arguments)
    generator = generate.DispatchGenerator(
        _dtypes(arguments), arguments.partials, arguments.plans, arguments.target, arguments.tiles
    )
    problems = list(dict.fromkeys(p for name in operations for p in _problems(name, arguments)))
    generator.check_dispatch_count(problems)
    dispatches = []
    with progress_bar("Planning", len(problems)) as advance:
        for problem in problems:
            dispatches += generator.generate(problem)
            advance(1)
    return dispatches if patterns is None else matching(dispatches, patterns)


def _refuse_unused_flags(operations: list[str], arguments: argparse.Namespace) -> None:
    for flag in ("image", "filter", "stride", "padding"):
        if getattr(arguments, flag) and "conv2d" not in operations:
            raise UsageError(f"--{flag} is for conv2d")
    if arguments.batch not in (None, [1]) and operations == ["matmul"]:
        raise UsageError("--batch is for batch_matmul and conv2d")
    if arguments.image and arguments.m and operations == ["conv2d"]:
        raise UsageError("--image and --m both give conv2d's images; choose one")


def _problems(operation: str, arguments: argparse.Namespace) -> list[Problem]:
    m = (operation == "conv2d" and arguments.image) or arguments.m
    given, defaults = (m, arguments.n, arguments.k), _DEFAULT_SHAPES[operation]
    shapes: list[Any] = list(defaults)
    if any(given):
        shapes = [[mine or usual for mine, usual in zip(given, defaults[1], strict=True)]]
    problems = []
    for m, n, k in shapes:
        if operation == "conv2d":
            window = (arguments.filter or 3, arguments.stride or 1, arguments.padding or "same")
            problems += generate.conv2d_problems(arguments.batch or 1, m, n, k, *window)
        else:
            batch = None if operation == "matmul" else arguments.batch or _DEFAULT_BATCH
            problems += generate.matmul_problems(batch, m, n, k)
    return problems if any(given) else problems + _named_problems(operation, arguments)


def _named_problems(operation: str, arguments: argparse.Namespace) -> list[Problem]:
    """Returns the products whose shapes --dispatches spells out, so that a name alone runs."""
    size = r"([1-9]\d{0,9})"
    batch = {"matmul": r"(?<!batch_)matmul_()", "batch_matmul": f"batch_matmul_{size}x"}
    if operation not in batch:
        return []
    spelt = rf"{batch[operation]}{size}x{size}x{size}(?=[_,]|$)"
    found = re.findall(spelt, ",".join(arguments.dispatches or ()))
    return [
        problem
        for count, m, n, k in found
        for problem in generate.matmul_problems(
            int(count) if count else None, int(m), int(n), int(k)
        )
    ]


def _dtypes(arguments: argparse.Namespace) -> Any:
    lhs, rhs, result = arguments.lhs, arguments.rhs, arguments.result
    if not (first := lhs or rhs or result):
        return arguments.dtypes or generate.DEFAULT_DTYPES
    if arguments.dtypes:
        raise UsageError("give either --dtypes, or --lhs, --rhs and --result")
    row_major = re.sub(r"(?<=\d)[tn]$", "", first)
    return "_".join(side or row_major for side in (lhs, rhs, result))


def _words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",")]


def _operations(text: str) -> list[str]:
    names = [word.lower().replace("-", "_") for word in _words(text)]
    names = [_OTHER_NAMES.get(name, name) for name in names]
    if not set(names) <= {*_OPERATIONS, "all"}:
        raise argparse.ArgumentTypeError(f"choose {', '.join(_OPERATIONS)} or all, not {text!r}")
    return list(_OPERATIONS) if "all" in names else names


def _rectangles(text: str) -> list[tuple[int, int]]:
    found = [re.fullmatch(r"(\d{1,12})(?:x(\d{1,12}))?", word) for word in _words(text)]
    if not all(found):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of sides or of HEIGHTxWIDTH")
    return [(int(match[1]), int(match[2] or match[1])) for match in found if match]


def _plans(text: str) -> int | list[MatmulPlan | None]:
    if text.isdecimal():
        return int(text)
    four = r"(\d{1,9}(?:x\d{1,9}){3})"
    plans: list[MatmulPlan | None] = []
    for word in _words(text):
        match = re.fullmatch(f"(?:tiles_|tile_config_)?(?:auto|{four}(?:_passes_{four})?)", word)
        if not match:
            raise argparse.ArgumentTypeError(
                f"{word!r} is not a count, auto, or a plan such as 1x8x2x4 or"
                " 1x8x2x4_passes_1x1x2x1"
            )
        counts: Any = [tuple(map(int, part.split("x"))) for part in match.groups() if part]
        try:
            plans.append(MatmulPlan(*counts) if counts else None)
        except UsageError as error:
            raise argparse.ArgumentTypeError(str(error)) from None
    return plans


def _truth(text: str) -> bool:
    if text.lower() not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise argparse.ArgumentTypeError(f"{text!r} is neither true nor false")
    return text.lower() in ("true", "yes", "on", "1")
