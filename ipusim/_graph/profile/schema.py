"""Gives the types of what a stored profile holds, for msgspec to check.

A profile may have been trimmed or annotated before it was saved, so no key is required and unknown
keys are allowed.
"""

from __future__ import annotations

from typing import TypedDict

Table = list[list[int]]


class Target(TypedDict, total=False):
    type: str
    name: str
    bytesPerIPU: int
    bytesPerTile: int
    clockFrequency: float
    numIPUs: int
    tilesPerIPU: int
    numTiles: int
    numReplicas: int
    totalMemory: int
    relativeSyncDelayByTile: list[int]
    minSyncDelay: int


class GraphCounts(TypedDict, total=False):
    numComputeSets: int
    numEdges: int
    numVars: int
    numVertices: int


class VertexTypes(TypedDict, total=False):
    names: list[str]
    sizes: list[int]


class ComputeSets(TypedDict, total=False):
    names: list[str]
    vertexCounts: Table
    vertexTypes: Table
    areCopies: list[bool]


class Exchanges(TypedDict, total=False):
    bytesReceivedByTile: Table
    bytesSentByTile: Table
    codeBytesByTile: Table
    cyclesByTile: Table
    estimatedCyclesByTile: Table
    timing: str


class Vertices(TypedDict, total=False):
    numbers: Table
    tiles: Table
    types: Table


class CopyCause(TypedDict, total=False):
    rule: str
    field: str
    vertexType: str
    variable: str
    tile: int
    edges: int
    bytes: int


class ProgramEntry(TypedDict, total=False):
    type: str
    name: str
    causes: list[CopyCause]
    children: list[int]
    computeSet: int
    count: int
    exchange: int
    memoryByInstruction: dict[str, int]
    syncType: str
    target: int


class MemoryByTile(TypedDict, total=False):
    interleaved: list[int]
    interleavedIncludingGaps: list[int]
    nonInterleaved: list[int]
    nonInterleavedIncludingGaps: list[int]
    overflowed: list[int]
    overflowedIncludingGaps: list[int]
    total: list[int]
    totalIncludingGaps: list[int]


class RegionBytes(TypedDict, total=False):
    nonOverlapped: list[int]
    overlapped: list[int]


class CategoryBytes(TypedDict, total=False):
    interleaved: RegionBytes
    nonInterleaved: RegionBytes
    overflowed: RegionBytes
    total: list[int]


class VertexBytes(TypedDict, total=False):
    codeBytes: Table
    copyPtrBytes: Table
    descriptorBytes: Table
    edgePtrBytes: Table
    paddingBytes: Table
    vertexDataBytes: Table
    totalBytes: Table


class AlwaysLive(TypedDict, total=False):
    bytes: int
    fullestTileBytes: int
    variables: dict[str, int]


class LiveStep(TypedDict, total=False):
    program: int
    bytes: int
    fullestTile: int
    fullestTileBytes: int


class LiveRange(TypedDict, total=False):
    name: str
    bytes: int
    firstStep: int
    lastStep: int


class Liveness(TypedDict, total=False):
    alwaysLive: AlwaysLive
    steps: list[LiveStep]
    variables: list[LiveRange]


class VariableBytes(TypedDict, total=False):
    name: str
    bytes: int


class FullTile(TypedDict, total=False):
    tile: int
    variables: list[VariableBytes]


class Memory(TypedDict, total=False):
    byTile: MemoryByTile
    byCategory: dict[str, CategoryBytes]
    byComputeSet: VertexBytes
    byVertexType: VertexBytes
    liveness: Liveness
    outOfMemory: list[FullTile]
    hasOnlyVariables: bool


class GraphProfile(TypedDict, total=False):
    target: Target
    optimizationInfo: dict[str, float]
    graph: GraphCounts
    vertexTypes: VertexTypes
    computeSets: ComputeSets
    vertices: Vertices
    exchanges: Exchanges
    externalExchanges: Exchanges
    hostExchanges: Exchanges
    programs: list[ProgramEntry]
    controlPrograms: list[int]
    functionPrograms: list[int]
    memory: Memory


class TileCycles(TypedDict, total=False):
    activeCompute: int
    compute: int
    copySharedStructure: int
    doExchange: int
    globalExchange: int
    streamCopy: int
    sync: int


class CyclesByTile(TypedDict, total=False):
    compute: list[int]
    copies: list[int]
    doExchange: list[int]
    globalExchange: list[int]
    streamCopy: list[int]
    sync: list[int]
    lastAtSync: list[int]
    waitedFor: list[int]
    lagsIn: list[int]


class ProgramTotals(TypedDict, total=False):
    program: int
    runs: int
    timing: str
    tileCycles: int
    slowestTile: int
    slowestTileCycles: int
    activeTiles: int


class ExecutedStep(TypedDict, total=False):
    type: str
    name: str
    syncType: str
    program: int
    timing: str
    computeSet: int
    exchange: int
    externalExchange: int
    hostExchange: int
    totalData: int
    dataBalance: float
    cycles: int
    cyclesFrom: int
    cyclesTo: int
    cyclesOverlapped: int
    activeTiles: int
    tileBalance: float
    activeTileBalance: float
    threadBalance: float
    slowestTile: int


class OperationTotals(TypedDict, total=False):
    name: str
    cycles: int
    compute: int
    copies: int
    exchange: int
    flops: int


class Passes(TypedDict, total=False):
    program: int
    numbers: list[int]
    cyclesFrom: list[int]
    cyclesTo: list[int]


class Simulation(TypedDict, total=False):
    cycles: int
    tileCycles: TileCycles
    timing: dict[str, str]
    byTile: CyclesByTile
    byProgram: list[ProgramTotals]
    steps: list[ExecutedStep]
    stepsOmitted: int
    passes: list[Passes]
    byOperation: list[OperationTotals]
    flops: int
    flopsPerSecond: float


class ExecutionProfile(TypedDict, total=False):
    profilerMode: str
    computeSetCyclesByTile: Table
    computeSetTotalCyclesByTile: Table
    computeSetRuns: list[int]
    computeSetCyclesByVertexType: Table
    computeSetCyclesByVertex: Table
    computeSetVertexTiming: list[str]
    computeSetFlops: list[int]
    externalExchangeCycles: Table
    hostExchangeCycles: Table
    programTrace: list[int]
    simulation: Simulation
