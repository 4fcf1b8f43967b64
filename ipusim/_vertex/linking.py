"""Links a user's program with the launcher, and caches the images."""

from __future__ import annotations

from typing import NamedTuple
from weakref import WeakKeyDictionary

from ipusim._abi.contexts import KINDS
from ipusim._abi.stacks import Stacks
from ipusim._base.once import made_once
from ipusim._base.target import Target
from ipusim._kernels import KERNELS
from ipusim._toolchain import Image, Program, assemble, link

_LAUNCH = "__ipusim_launch_"
LAUNCHER_RETURN = _LAUNCH + "return"  # where a supervisor vertex returns to
_CACHED_LINKS = 32


class LaunchImage(NamedTuple):
    """Holds an image that has the launcher, and the entries that were linked into it."""

    image: Image
    entries: tuple[str, ...]

    @property
    def launchers(self) -> dict[str, int]:
        """Returns the address of the supervisor code that starts each kind of vertex."""
        return {kind: self.image.symbols[_LAUNCH + kind] for kind in KINDS}


_links: WeakKeyDictionary[Program, dict[object, LaunchImage]] = WeakKeyDictionary()


def link_for_launch(
    program: Program, entries: tuple[str, ...], target: Target, stacks: Stacks
) -> LaunchImage:
    """Links the entries of a program, or returns the image that was linked for them before."""
    known = _links.setdefault(program, {})
    key = (entries, target, stacks)
    linked = known.get(key)
    if linked is None:
        roots = [*entries, *(_LAUNCH + kind for kind in KINDS), LAUNCHER_RETURN]
        image = link([program, _launcher(target.name)], roots, target, absolutes=stacks.symbols())
        if len(known) >= _CACHED_LINKS:
            known.clear()
        linked = known[key] = LaunchImage(image, entries)
    return linked


@made_once
def _launcher(target: str) -> Program:
    return assemble(KERNELS / "launch.S", target=target)
