"""Runs the clang of the `ziglang` wheel, set up to read what popc reads.

clang has no IPU target. Hexagon's has the same sizes, a native half and a C library's headers, and
its code generator never runs.
"""

from __future__ import annotations

import importlib.util
import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ipusim._base.errors import UsageError
from ipusim._base.target import Target
from ipusim._kernels import HEADERS
from ipusim._toolchain.cxx.generated import generated_headers
from ipusim._toolchain.source.predefined import compiler_macros

_GENERATED = "<ipusim>"  # This stands for the temporary folder of the generated headers.

_CPU_SECONDS, _MEMORY_MIB, _OUTPUT_MIB = 120, 4096, 256
_MESSAGE_BYTES = 1 << 20

_TILE = (
    "-target hexagon-unknown-linux-musl -fsigned-char -fno-short-enums -fno-pic -fno-math-errno"
    " -ffp-contract=off -Xclang -fnative-half-type -Xclang -fnative-half-arguments-and-returns"
    # popc's older clang lets any pointer be read as any other, and pointer sums wrap.
    " -fno-pointer-tbaa -fwrapv-pointer"
    # Complex products and quotients are inline, since the runtime has no routines for them.
    " -fcomplex-arithmetic=improved -Wno-overriding-complex-range"
    " -fdebug-compilation-dir=. -fno-color-diagnostics -fno-caret-diagnostics"
    " -fno-crash-diagnostics"
)
_LANGUAGES = {
    "c++": (
        "-std=c++17 -fno-exceptions -fno-rtti -fno-threadsafe-statics -fno-c++-static-destructors"
        " -Wno-vla-cxx-extension -Wno-register"
    ),
    "c": "-std=gnu11 -Wno-error=implicit-function-declaration -Wno-error=int-conversion",
}
# Our headers need C++17, which also reads what was written for these.
_OLDER_CXX = re.compile(r"-std=(c|gnu)\+\+(98|03|0x|11|1y|14)")
_LIBRARY_FOLDERS = {
    "c++": "libcxx/include libcxxabi/include",
    "c": "include libc/include/hexagon-linux-musl libc/include/generic-musl",
}
_LIBCPP_SETTINGS = (
    "ABI_VERSION=1 ABI_NAMESPACE=__1 HAS_THREADS=0 HAS_MONOTONIC_CLOCK=0 HAS_MUSL_LIBC=1"
    " HAS_LOCALIZATION=0 HAS_WIDE_CHARACTERS=0 HAS_FILESYSTEM=0 PSTL_BACKEND_SERIAL"
    " HAS_VENDOR_AVAILABILITY_ANNOTATIONS=0 HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE"
    " ASSERTION_SEMANTIC_DEFAULT=_LIBCPP_ASSERTION_SEMANTIC_IGNORE"
)

# Every class is described, and every function that has a body is emitted, used or not.
DESCRIBE = (
    "-S -emit-llvm -g -fstandalone-debug -fno-eliminate-unused-debug-types -femit-all-decls"
    " -Xclang -debug-forward-template-params -Xclang -disable-llvm-passes"
)

# As popc does, this unrolls a loop only if nothing of it is left. The back end vectorises.
OPTIMISE = (
    "-S -emit-llvm -w -gline-tables-only -fno-access-control -fno-vectorize -fno-slp-vectorize"
    " -fno-jump-tables -mllvm -unroll-runtime=false -mllvm -unroll-allow-partial=false"
    " -mllvm -unroll-allow-peeling=false -mllvm -disable-memcpy-idiom -mllvm -disable-memmove-idiom"
)

# These keep CRC loops as they are written. Only clang 22 knows them, so they are for a second try.
KEEP_CRC_LOOPS = "-mllvm -opt-disable=hexagon-loop-idiom -mllvm -disable-loop-idiom-hashrecognize"


class Input(NamedTuple):
    """A C or C++ file, and the flags that it is read with."""

    name: str
    text: str | None  # what to read in place of the file, if clang cannot read that itself
    language: str  # "c++" or "c"
    target: Target
    flags: tuple[str, ...]  # -I, -D and the like

    @property
    def language_flags(self) -> list[str]:
        """These are the flags that still matter once the file is preprocessed."""
        # Preprocessed text draws warnings that the file as written does not.
        given = [flag for flag in self.flags if not flag.startswith(("-I", "-D", "-U", "-Werror"))]
        given = [flag for flag in given if not _OLDER_CXX.fullmatch(flag)]
        level = next((flag for flag in reversed(given) if flag.startswith("-O")), "-O3")
        # A builtin's constants reach it only through the optimiser, so that always runs.
        return [*given, *(["-O1", "-fno-inline-functions"] if level == "-O0" else [level])]


class Output(NamedTuple):
    """What one run of clang wrote. The product is None if it failed."""

    product: bytes | None
    messages: str


def run_on_source(source: Input, *action: str) -> Output:
    """Runs clang on a file as it is written, with our headers and macros."""
    flags = ["-x", source.language, *_predefined(source), "-nostdinc"]
    text = None
    if source.text is not None:
        flags += ["-iquote", os.path.dirname(source.name) or "."]
        text = f"#line 1 {quote(source.name)}\n{source.text}".encode(errors="replace")
    with tempfile.TemporaryDirectory(prefix="ipusim-") as generated:
        os.mkdir(folder := os.path.join(generated, "ipusim"))
        for name, header in generated_headers(source.target).items():
            Path(folder, name).write_text(header, encoding="utf-8")
        for path in (generated, *_system_folders(source.language)):
            flags += ["-isystem", str(path)]
        flags += ["-include", str(HEADERS / "ipusim" / "prelude.h"), *source.language_flags]
        flags += [*(flag for flag in source.flags if not flag.startswith(("-O", "-std"))), *action]
        product, messages = _run(
            source.language, [*flags, source.name if text is None else "-"], text
        )
    if product is not None:
        product = product.replace(quote(generated)[1:-1].encode(), _GENERATED.encode())
    return Output(product, messages.replace(generated, _GENERATED))


def run_on_preprocessed(text: bytes, language: str, flags: Sequence[str]) -> Output:
    kind = "c++-cpp-output" if language == "c++" else "cpp-output"
    return _run(language, ["-x", kind, *flags, "-o", "-", "-"], text)


def is_system_header(file: str) -> bool:
    """Returns whether a file is one of ours or of the C++ library's, rather than the user's."""
    return file.startswith(
        (_GENERATED, str(HEADERS), str(_zig_folder()), "<built-in>", "<command line>")
    )


def identity() -> str:
    """Returns a key that changes when another clang is installed."""
    status = _executable().stat()
    return f"{status.st_size} {status.st_mtime_ns}"


def quote(path: str) -> str:
    """Writes a path as a string of C's, with the escapes that clang's line markers use."""
    escapes = {ord('"'): '\\"', ord("\\"): "\\\\", ord("\t"): "\\t", ord("\n"): "\\n"}
    spelt = (
        escapes.get(b) or (chr(b) if 32 <= b < 127 else f"\\{b:03o}") for b in os.fsencode(path)
    )
    return f'"{"".join(spelt)}"'


def unquote(string: bytes) -> str:
    """Reads a path that is written as a string of C's."""
    return os.fsdecode(string[1:-1].decode("unicode_escape").encode("latin-1"))


def files_in(preprocessed: bytes) -> list[str]:
    """Lists the files that were included in preprocessed text."""
    names = dict.fromkeys(re.findall(rb'\n# 1 ("[^\n]*") 1\n', preprocessed))
    return [unquote(name) for name in names]


def _run(language: str, flags: Sequence[str], text: bytes | None) -> Output:
    command = [str(_executable()), "clang", *f"{_TILE} {_LANGUAGES[language]}".split(), *flags]
    # These would add the host's headers to the search path.
    environment = {k: v for k, v in os.environ.items() if not k.endswith(("CPATH", "INCLUDE_PATH"))}
    with tempfile.TemporaryFile() as product, tempfile.TemporaryFile() as printed:
        status = subprocess.run(
            ["/bin/sh", "-c", _limited_command(), "clang", *command],
            input=text or b"",
            stdout=product,
            stderr=printed,
            env=environment,
        ).returncode
        product.seek(0)
        printed.seek(0)
        messages = os.fsdecode(printed.read(_MESSAGE_BYTES))
        # clang exits with 1 for a fault in the source.
        if status not in (0, 1):
            messages += f"\nerror: clang stopped with status {status}; {_describe_limits()}"
        return Output(None if status else product.read(), messages)


def _limited_command() -> str:
    """Returns a shell command that runs its arguments, so that no source can exhaust the host."""
    limits = {"c": 0, "t": _CPU_SECONDS, "d": _MEMORY_MIB << 10, "f": _OUTPUT_MIB << 11}
    return "".join(f"ulimit -{k} {n} 2>/dev/null; " for k, n in limits.items()) + 'exec "$@"'


def _describe_limits() -> str:
    return (
        f"it may use {_CPU_SECONDS} s of CPU time and {_MEMORY_MIB:,} MiB of memory, and write"
        f" {_OUTPUT_MIB} MiB"
    )


def _predefined(source: Input) -> list[str]:
    macros = compiler_macros(source.target)
    flags = [f"-D{name}={macro.body}" for name, macro in macros.items() if name != "__ASSEMBLER__"]
    flags += ["-D__POPC__", "-D__IPUSIM__", "-D_GNU_SOURCE"]
    return flags + [f"-D_LIBCPP_{setting}" for setting in _LIBCPP_SETTINGS.split()]


def _system_folders(language: str) -> list[Path]:
    names = " ".join(_LIBRARY_FOLDERS[each] for each in dict.fromkeys((language, "c")))
    return [HEADERS, *(_zig_folder() / "lib" / name for name in names.split())]


def _executable() -> Path:
    return _zig_folder() / "zig"


@cache
def _zig_folder() -> Path:
    package = importlib.util.find_spec("ziglang")
    if package is None or package.origin is None:
        raise UsageError(
            'compiling C++ needs clang: run `pip install ".[cxx]"` in the clone of ipusim, or'
            ' `pip install "ziglang>=0.16,<0.18"`'
        )
    return Path(package.origin).parent
