"""What programs written for TessellateIPU do with `.array`, devices and primitives."""

import pickle
import weakref

import numpy as np
import pytest

import ipusim
from ipusim import tessellate as tl
from tests.support.tile_arrays import assert_same, timed

DATA = np.arange(24, dtype=np.float32).reshape(3, 2, 4)
TILES = (4, 0, 9)


def test_putting_an_array_elsewhere_costs_what_the_exchange_does():
    x = tl.tile_put_sharded(DATA, TILES)
    tl.ipu_cycle_count(x, sync=True)
    _, direct = timed(lambda x: tl.tile_put_sharded(x, (1, 2, 3)), x)
    tl.ipu_cycle_count(x, sync=True)
    moved, cycles = timed(lambda x: tl.tile_put_sharded(x.array, (1, 2, 3)), x)
    assert_same(moved, DATA)
    assert cycles.min() > 0 and abs(cycles - direct).max() <= 6
    for host_data in (np.asarray(x), x.array + 0, x.array.copy()):
        assert not timed(lambda _, a=host_data: tl.tile_put_sharded(a, (1, 2, 3)), x)[1].any()


@pytest.mark.parametrize(
    "view",
    [lambda a: a[1], lambda a: a.T, lambda a: a.reshape(4, 6)[::-1, 1::2], lambda a: a[:, 1]],
)
def test_so_does_a_view_of_it(view):
    x, wanted = tl.tile_put_sharded(DATA, TILES), view(DATA)
    for put, values in (
        (lambda a: tl.tile_put_sharded(a, range(len(a))), wanted),
        (lambda a: tl.tile_put_replicated(a, (1, 2)), np.stack([wanted] * 2)),
        (lambda a: tl.tile_gather(a, [1, 0, 1], (1, 2, 3)), wanted[[1, 0, 1]]),
    ):
        moved, cycles = timed(lambda x, put=put: put(view(x.array)), x)
        assert_same(moved, values)
        assert cycles.min() > 0


def test_a_copy_holds_no_tile_memory_and_may_be_changed():
    x = tl.tile_put_sharded(DATA, TILES)
    copy, alive = x.array, weakref.ref(x)
    copy[0] = 7
    assert_same(tl.tile_put_sharded(copy, (1, 2, 3)), copy)
    assert_same(x, DATA)
    del x
    assert alive() is None
    assert_same(tl.tile_put_replicated(copy[2], [5])[0].array[0], DATA[2])


def test_a_copy_is_otherwise_an_array_of_numpys():
    copy = tl.tile_put_sharded(DATA, TILES).array
    assert repr(copy) == repr(DATA) and type(copy.sum()) is np.float32
    assert type(pickle.loads(pickle.dumps(copy))) is type(copy * 2) is np.ndarray
    assert copy.block_until_ready().device() is tl.devices()[0] and not copy[0].is_deleted()


def test_devices_and_host_implementations():
    (device,) = tl.devices()
    assert not tl.is_ipu_model(device) and device.target_type is tl.IpuTargetType.IPU
    assert (tl.scaled_add_p.impl(1, 2, 3), tl.scaled_sub_p.impl(1, 2, 3)) == (7, -5)
    own = tl.create_ipu_tile_primitive("own", "Own", inputs=["x"], outputs={"y": 0})
    with pytest.raises(ipusim.UsageError, match="def_impl"):
        own.impl(1)
    own.def_impl(lambda x, by: x * by)
    assert own.bind(2, by=3) == 6


def test_a_huge_array_is_refused_before_it_is_narrowed():
    with pytest.raises(ipusim.OutOfMemory, match="4,000,000,000,000 bytes"):
        tl.tile_put_replicated(np.broadcast_to(1.0, 10**12), [0])
