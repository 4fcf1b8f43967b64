"""Links a user's program with the launcher, and remembers the outcome."""

from __future__ import annotations

from weakref import WeakKeyDictionary

from ipusim._abi.stacks import Stacks
from ipusim._base.once import made_once
from ipusim._base.target import Target
from ipusim._host.reachability import Survey, survey
from ipusim._kernels import KERNELS
from ipusim._toolchain import Image, Program, assemble, link

KINDS = ("worker", "multi", "supervisor")

_LAUNCH = "__ipusim_launch_"
_REMEMBERED_LINKS = 32


class Linked:
    """An image that can launch its entries."""

    def __init__(self, image: Image, entries: tuple[str, ...]) -> None:
        self.image = image
        self.entries = entries
        self.launchers = {kind: image.symbols[_LAUNCH + kind] for kind in KINDS}
        self.return_address = image.symbols[_LAUNCH + "return"]
        placed = image.section_at(self.return_address)
        assert placed is not None
        self.launcher_code = range(placed.address, placed.address + len(placed.section.data))
        self._surveys: dict[str, Survey] = {}

    def survey(self, entry: str) -> Survey:
        if entry not in self._surveys:
            self._surveys[entry] = survey(self.image, self.image.symbols[entry])
        return self._surveys[entry]


_links: WeakKeyDictionary[Program, dict[object, Linked]] = WeakKeyDictionary()


def link_for_launch(
    program: Program, entries: tuple[str, ...], target: Target, stacks: Stacks
) -> Linked:
    known = _links.setdefault(program, {})
    key = (entries, target, stacks)
    linked = known.get(key)
    if linked is None:
        roots = [*entries, *(_LAUNCH + name for name in (*KINDS, "return"))]
        image = link([program, _launcher(target.name)], roots, target, absolutes=stacks.symbols())
        if len(known) >= _REMEMBERED_LINKS:
            known.clear()
        linked = known[key] = Linked(image, entries)
    return linked


@made_once
def _launcher(target: str) -> Program:
    return assemble(KERNELS / "launch.S", target=target)
