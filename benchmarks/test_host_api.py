"""The same 100,000 graph calls from C++ and from Python, as whole processes."""

import resource
import shlex
import subprocess
import sys

CODELET = """
#include <poplar/Vertex.hpp>
struct Halve : poplar::Vertex {
  poplar::Input<poplar::Vector<float>> x;
  poplar::Output<float> y;
  void compute() { *y = x[0] / 2; }
};
"""
# Each row makes ten calls.
CPP = """
#include <poplar/Engine.hpp>
using namespace poplar;
int main() {
  Graph graph(Target::createIPUTarget(1, "ipu2"));
  graph.addCodelets("codelet.gp");
  Tensor x = graph.addVariable(FLOAT, {10000, 8}), y = graph.addVariable(FLOAT, {10000});
  ComputeSet step = graph.addComputeSet();
  for (unsigned row = 0; row < 10000; row++) {
    Tensor in = x[row], out = y[row];
    graph.setTileMapping(in, row % 1472);
    graph.setTileMapping(out, row % 1472);
    VertexRef vertex = graph.addVertex(step, "Halve");
    graph.connect(vertex["x"], in.slice(0, 4).flatten());
    graph.connect(vertex["y"], out);
    graph.setTileMapping(vertex, row % 1472);
  }
  Engine engine(graph, program::Execute(step));
}
"""
PYTHON = """
from ipusim.graph import Engine, Execute, Graph
graph = Graph()
graph.add_codelets("codelet.gp")
x, y = graph.add_variable("float32", (10000, 8)), graph.add_variable("float32", (10000,))
step = graph.add_compute_set()
for row in range(10000):
    source, out = x[row], y[row]
    graph.set_tile_mapping(source, row % 1472)
    graph.set_tile_mapping(out, row % 1472)
    graph.add_vertex(step, "Halve", row % 1472, state={"x": source[:4].flatten(), "y": out})
Engine(graph, Execute(step))
"""


def cpu_seconds(*command):
    """Returns the time of a process and its children."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def test_graph_calls_from_cpp(benchmark, record_ratio, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "codelet.cpp").write_text(CODELET, encoding="utf-8")
    (tmp_path / "main.cpp").write_text(CPP, encoding="utf-8")
    script = f"""
        eval "$({shlex.quote(sys.executable)} -m ipusim env)"
        popc codelet.cpp -o codelet.gp
        g++ -O2 main.cpp -lpoplar -o main
    """
    subprocess.run(["sh", "-ec", script], check=True)
    python = min(cpu_seconds(sys.executable, "-c", PYTHON) for _ in range(3))
    times = []
    benchmark.pedantic(lambda: times.append(cpu_seconds("./main")), rounds=3)
    record_ratio("times the CPU time of the same graph from Python", min(times) / python)
