"""Graphs and readers that the tests of graph profiles and reports share."""

import base64
import json
import re
import zlib
from html.parser import HTMLParser

import numpy as np

import ipusim
from ipusim.graph import Engine, Execute, Graph

HOSTILE = '</script><img src=x onerror="alert(1)">&\x1b[2J\n\u00e9'
SOURCE = """
.globl spin
spin:
  ld32 $m0, $mvertex_base, $mzero, 0
1: brnzdec $m0, 1b
  exitz $mzero
// (n): makes n + 1 additions of two floats.
.globl pairs
pairs:
  ld32 $m0, $mvertex_base, $mzero, 0
1: f32v2add $a0:1, $azeros, $azeros
  brnzdec $m0, 1b
  exitz $mzero
// (x): counts x down, and faults when it has reached zero.
.globl count_down
count_down:
  ld32 $m0, $mvertex_base, $mzero, 0
  ld32 $m1, $m0, $mzero, 0
  add $m1, $m1, -1
  st32 $m1, $m0, $mzero, 0
  brnz $m1, 1f
  ld32 $m1, $m1, $mzero, 0
1: exitz $mzero
.globl idle
idle:
  exitz $mzero
"""


def new_graph(tiles=4, **options):
    graph = Graph(tiles_per_ipu=tiles, **options)
    graph.add_codelets(ipusim.assemble(text=SOURCE))
    return graph


def variable(graph, tile, words, name="v"):
    tensor = graph.add_variable(np.int32, (words,), name)
    graph.set_tile_mapping(tensor, tile)
    return tensor


def spinning(graph, turns, name="spin", kind="worker"):
    step = graph.add_compute_set(name)
    for tile, count in turns.items():
        graph.add_vertex(step, "spin", tile=tile, kind=kind, state={"n": np.uint32(count)})
    return Execute(step)


def ran(graph, program, **options):
    engine = Engine(graph, program, **options)
    engine.run()
    return engine


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), []
        source = path.read_text("utf-8")
        self.feed(source)
        if packed := re.search(r'<script id="data".*?>(.*?)<', source):
            self.data = json.loads(zlib.decompress(base64.b64decode(packed[1])))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text.append(data)
