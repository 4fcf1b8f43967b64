"""Every public name and signature is a promise, and `surface.txt` lists them.

Add a line there when you add to the manual. No line may go, nor change so that old calls break.
"""

import inspect
from pathlib import Path

import numpy as np

import ipusim
from ipusim import graph, ops, sweep, tessellate

HERE = Path(__file__).parent
PACKAGES = (ipusim, graph, ops, sweep, tessellate)
# Users receive these and never make them, so their constructors are private.
RECEIVED = {
    *(ipusim.Finding, ipusim.Profile, ipusim.Program, ipusim.Result),
    *(graph.ComputeSet, graph.DataStream, graph.Program, graph.RemoteBuffer, graph.Tensor),
    *(sweep.Dispatch, sweep.Results, sweep.Row, tessellate.IpuConvVertexType),
    tessellate.IpuTargetType,
}
CALLER = ".globl f\nf: add $sp, $mworker_base, -8\ncall $lr, g\nexitz $mzero\n.globl g\ng: br $lr"


def codelet_objects():
    program = ipusim.assemble(text=CALLER)
    result = ipusim.run(program, "f", profile=True, trace=True)
    profile, debugger = result.profile, ipusim.Debugger(program, "f")
    yield from (program, result, profile, debugger, debugger.halt, ipusim.Device(program))
    yield from (profile.lines[0], profile.labels[0], profile.calls[0], profile.diff(profile))
    yield from (result.trace, result.trace.events[0], ipusim.check(text="frob")[0])
    vertex = ipusim.assemble(HERE / "version_2" / "scale.gp").vertices["Scale"]
    yield from (vertex, vertex.fields[0])
    yield ipusim.size_sweep(program, lambda n: {}, [1, 2], entry="f")
    yield from (kind(np.ones(1)) for kind in (ipusim.Input, ipusim.Output, ipusim.InOut))
    yield from (ipusim.sharded(np.ones(1)), ipusim.AssemblyError(""), ipusim.OutOfMemory(""))
    yield ipusim.TileError("", cause="fp", tile=0, context="", cycle=0, pc=0)


def graph_objects():
    whole = graph.Graph(tiles_per_ipu=2)
    x, step = whole.add_variable(np.int32, ()), whole.add_compute_set("step")
    whole.set_tile_mapping(x, 0)
    idle = graph.Sequence()
    yield from (whole, x, step, idle, graph.Engine(whole, idle), ops.MatmulPlan((1, 1, 1, 1)))
    yield whole.add_host_to_device_fifo("in", np.int32, 1)
    yield whole.add_remote_buffer("far", np.int32, 1)
    yield from (graph.Call(idle), graph.Copy(x, x), graph.Execute(step), graph.If(x, idle))
    yield from (graph.PrintTensor("x", x), graph.Repeat(1, idle), graph.Switch(x, {}))
    yield from (graph.RepeatWhileTrue(idle, x, idle), graph.RepeatWhileFalse(idle, x, idle))
    yield from (graph.Sync(), graph.WriteUndef(x))


def other_objects():
    array = tessellate.tile_put_replicated(np.float32(1), [0])
    yield from (array, array.aval, tessellate.devices()[0], tessellate.add_p)
    yield from (sweep.matmul(8, 8, 8, tiles=1)[0], sweep.Results([], 0))


def signature(function):
    found = inspect.signature(function)
    kept = [p.replace(annotation=p.empty) for p in found.parameters.values() if p.name != "self"]
    return str(inspect.Signature(kept))


def public(names):
    return sorted(name for name in set(names) if not name.startswith("_"))


def members(kind, instance=None):
    foreign = [base for base in kind.__mro__ if not base.__module__.startswith("ipusim")]
    inherited = {name for base in foreign for name in dir(base)}
    for name in public({*dir(kind), *getattr(instance, "__dict__", ())} - inherited):
        member = getattr(kind, name, None)
        is_method = inspect.isfunction(member) or inspect.ismethod(member)
        yield f"{kind.__name__}.{name}" + (signature(member) if is_method else "")


def surface():
    for package in PACKAGES:
        for name in public([*dir(package), *vars(package)]):
            value = getattr(package, name)
            is_made = inspect.isclass(value) and value not in RECEIVED
            is_called = inspect.isfunction(value) or (is_made and not issubclass(value, Exception))
            yield f"{package.__name__}.{name}" + (signature(value) if is_called else "")
            if inspect.isclass(value):
                yield from members(value)
    for instance in (*codelet_objects(), *graph_objects(), *other_objects()):
        yield from members(type(instance), instance)


def test_the_public_surface_is_as_promised():
    promised = (HERE / "surface.txt").read_text(encoding="utf-8").splitlines()
    assert set(surface()) == set(promised)


def test_public_packages_have_no_public_modules():
    for package in PACKAGES:
        entries = Path(package.__file__).parent.iterdir()
        modules = public(entry.stem for entry in entries if entry.suffix in ("", ".py"))
        assert modules == (["graph", "ops", "sweep", "tessellate"] if package is ipusim else [])
