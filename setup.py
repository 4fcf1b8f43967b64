"""Builds the C core and its cffi binding. Everything else is in pyproject.toml."""

from __future__ import annotations

import sys
from pathlib import Path

from cffi import FFI
from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext

sys.path.insert(0, str(Path(__file__).parent))

from csrc.build import CSRC, ISA, compile_core, source_digest


class BuildCore(build_ext):
    def build_extension(self, extension: Extension) -> None:
        folder = Path(self.build_temp)
        extension.extra_objects = [str(path) for path in compile_core(folder)]
        binding = FFI()
        headers = ("api.h", "exchange/api.h", "watch/api.h")
        binding.cdef("".join((CSRC / name).read_text(encoding="utf-8") for name in headers))
        includes = "".join(f'#include "{name}"\n' for name in ("stdint.h", *headers))
        binding.cdef("static const char *const ipu_source_digest;")
        digest = f'static const char *const ipu_source_digest = "{source_digest(CSRC, ISA)}";'
        binding.set_source(extension.name, includes + digest)
        binding.emit_c_code(str(folder / "binding.c"))
        extension.sources = [str(folder / "binding.c")]
        self.force = True
        super().build_extension(extension)


setup(
    packages=[*find_packages(include=["ipusim*"]), "ipusim._isa"],
    package_dir={"ipusim._isa": "isa"},
    package_data={
        "ipusim": ["py.typed"],
        "ipusim._isa": ["*.txt", "*.toml"],
        "ipusim._kernels": ["**/*.S", "**/*.h", "**/*.hpp", "**/*.inc", "include/ipu_*"],
        "ipusim._poplar": ["*.c", "include/**/*.hpp", "include/**/*.inc"],
        "ipusim._report": ["**/*.html", "**/*.jinja", "**/*.css", "**/*.js"],
    },
    include_package_data=False,
    ext_modules=[
        Extension(
            "ipusim._machine._core",
            [],
            include_dirs=[str(CSRC)],
            libraries=["m"],
            # Fast math in CFLAGS would link code that flushes subnormals in the whole process.
            extra_link_args=["-O2", "-fno-fast-math"],
            py_limited_api=True,
        )
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
    cmdclass={"build_ext": BuildCore},
)
