"""Compiles the body of a vertex's `compute`, for tests of the back end."""

import ipusim
from ipusim._cli.main import main

_CLASS = """#include <poplar/Vertex.hpp>
#include <ipudef.h>
using namespace poplar;
{before}
struct Test : {base} {{
  {fields}
  bool compute() {{
    {body}
    return true;
  }}
}};
"""


def write_vertex(folder, fields, body, before="", base="Vertex"):
    path = folder / "test.cpp"
    path.write_text(_CLASS.format(fields=fields, body=body, before=before, base=base))
    return path


def run_checked(sources, state, **options):
    """Runs `Test` under the sanitizer, once the checker has found nothing."""
    program = ipusim.assemble(sources)
    findings = ipusim.check(program)
    assert not findings, str(findings[0])
    return ipusim.run(program, "Test", state, sanitize=True, **options)


def listing_of(path):
    assert main(["popc", "-S", str(path), "-o", str(path.with_suffix(".S"))]) == 0
    return path.with_suffix(".S").read_text()
