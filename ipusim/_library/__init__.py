"""Chooses our own kernels and fills in their vertex state. It knows nothing of graphs.

Each module serves one kernel of `_kernels/ops`, through functions named `*_vertex` that return a
`Vertex`. A buffer there is anything that `Input` can wrap: graph regions, an array or a sharded
array. A size is one integer or, with regions, an array that has one for each vertex.
"""
