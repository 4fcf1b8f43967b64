"""Compiles the C core: the shared files once, and the engine for each width and instruction set."""

from __future__ import annotations

import hashlib
import os
import shlex
import subprocess
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from csrc.generate import generate

CSRC = Path(__file__).parent
ISA = CSRC.parent / "isa"

_FLAGS = "-std=gnu11 -O2 -fPIC -fvisibility=hidden -Wall"
# These follow the user's CFLAGS, which must neither change a result nor choose an engine's vectors.
_EXACT = "-fno-fast-math -ffp-contract=off -fno-math-errno"
_X86_BASELINE = "-mno-avx -mfpmath=sse"
_AVX2 = "-mavx2 -mfma -mf16c -mbmi -mbmi2"
_AVX512 = f"{_AVX2} -mavx512f -mavx512bw -mavx512dq -mavx512vl"
_PORTABLE_ENGINES = {
    "gang_baseline": "-DLANES=32",
    "lane_baseline": "-DLANES=1",
    "gang_watched": "-DLANES=32 -DWATCHED",
    "lane_watched": "-DLANES=1 -DWATCHED",
}
_X86_ENGINES = {
    "gang_avx2": f"-DLANES=32 {_AVX2}",
    "gang_avx512": f"-DLANES=32 {_AVX512}",
    "lane_avx2": f"-DLANES=1 {_AVX2}",
}


def compiler() -> list[str]:
    return shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC") or "cc")


def source_digest(*folders: Path) -> str:
    """Hashes the core's sources and tables, which decide every value and cycle that it gives."""
    digest = hashlib.sha256()
    for folder in folders:
        for path in sorted(folder.rglob("*")):
            if path.suffix in (".c", ".h", ".py", ".toml", ".txt"):
                digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def common_flags(extra_flags: str = "") -> str:
    """Returns the compiler's flags for every file of the core."""
    baseline = _X86_BASELINE if sysconfig.get_platform().endswith("x86_64") else ""
    return f"{_FLAGS} {os.environ.get('CFLAGS', '')} {_EXACT} {baseline} {extra_flags}"


def compile_core(folder: Path, extra_flags: str = "", portable_only: bool = False) -> list[Path]:
    """Builds the core's object files in `folder`, on all cores."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in generate(ISA).items():
        (folder / name).write_text(text, encoding="utf-8")
    engines = dict(_PORTABLE_ENGINES)
    flags = common_flags(extra_flags)
    if sysconfig.get_platform().endswith("x86_64") and not portable_only:
        engines = _X86_ENGINES | engines
        flags += " -DHAS_X86_ENGINES"
    engine = CSRC / "engine.c"
    jobs = [(name, engine, f"-DENGINE=ipu_{name} {own}") for name, own in engines.items()]
    jobs += [(path.stem, path, "") for path in sorted(CSRC.rglob("*.c")) if path != engine]

    def compile_one(name: str, source: Path, own_flags: str) -> Path:
        output = folder / f"{name}.o"
        options = [*shlex.split(f"{flags} {own_flags}"), f"-I{CSRC}", f"-I{folder}"]
        subprocess.run([*compiler(), *options, "-c", source, "-o", output], check=True)
        return output

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(lambda job: compile_one(*job), jobs))
