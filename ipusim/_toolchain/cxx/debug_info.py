"""Reads the types that LLVM's debug information describes."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ipusim._toolchain.codegen.llvm.syntax import unquote_text

_FIELD = re.compile(r'(\w+): ("[^"]*"|[^,)]+)')
_QUALIFIERS = ("typedef", "const_type", "volatile_type", "restrict_type", "atomic_type")
_CLASSES = ("class_type", "structure_type", "union_type")


class DebugInfo:
    """Indexes the metadata of a module's text, and parses each node when it is first wanted."""

    def __init__(self, text: str) -> None:
        self.texts: dict[str, str] = dict(re.findall(r"\n(!\d+) = (?:distinct )?([^\n]*)", text))
        self._nodes: dict[str, Node] = {}

    def node(self, key: str) -> Node:
        if key not in self._nodes:
            self._nodes[key] = Node(self, self.texts[key])
        return self._nodes[key]

    def derived_classes(self) -> Iterator[Node]:
        """Yields each class that has a base, once for each base."""
        for key, text in self.texts.items():
            if text.startswith("!DIDerivedType(tag: DW_TAG_inheritance"):
                yield self.node(key)["scope"]


class Node:
    """A node is a type, a member, a scope or a template argument."""

    def __init__(self, info: DebugInfo, text: str) -> None:
        self._info, self._text = info, text
        self._fields: dict[str, str] = dict(_FIELD.findall(text))
        # The tag is DWARF's without its prefix, or else LLVM's name for the node: "Namespace".
        self.tag = self._fields.get("tag", text[3:].partition("(")[0]).removeprefix("DW_TAG_")
        self.name = self.text("name")

    def __contains__(self, field: str) -> bool:
        return self._fields.get(field, "null") != "null"

    def __getitem__(self, field: str) -> Node:
        return self._info.node(self._fields[field])

    def text(self, field: str) -> str:
        value = self._fields.get(field, "")
        return unquote_text(value) if value.startswith('"') else value

    def number(self, field: str) -> int:
        """Reads a count, or an integer constant such as `i32 8` or `i1 true`."""
        word = self._fields.get(field, "0").split()[-1]
        return int(word == "true") if word in ("true", "false") else int(word)

    def items(self, field: str) -> list[Node]:
        keys = re.findall(r"!\d+", self[field]._text) if field in self else []
        return [self._info.node(key) for key in keys]

    def count(self, field: str) -> int:
        """Returns the length of a list, in which `null` may stand for void."""
        return self[field]._text.count(",") + 1

    def has_flag(self, flag: str) -> bool:
        return f"DIFlag{flag}" in self.text("flags").split(" | ")

    @property
    def is_class(self) -> bool:
        return self.tag in _CLASSES

    @property
    def is_static(self) -> bool:
        return self.has_flag("StaticMember")

    @property
    def plain(self) -> Node:
        """This is the type without its typedefs and qualifiers."""
        node = self
        while node.tag in _QUALIFIERS and "baseType" in node:
            node = node["baseType"]
        return node

    @property
    def element(self) -> Node:
        """This is the plain type of an array's elements, or else the plain type itself."""
        return self.plain["baseType"].element if self.plain.tag == "array_type" else self.plain

    @property
    def bases(self) -> list[Node]:
        return [e["baseType"].plain for e in self.items("elements") if e.tag == "inheritance"]

    def lineage(self) -> Iterator[Node]:
        """Yields a class and then all that it derives from."""
        yield self
        for base in self.bases:
            yield from base.lineage()

    def find(self, name: str) -> Node | None:
        """Returns the member of that name, which may be inherited."""
        return next(self.find_all(name), None)

    def find_all(self, name: str) -> Iterator[Node]:
        members = (e for each in self.lineage() for e in each.items("elements"))
        return (member for member in members if member.name == name)

    def data_members(self, start: int = 0) -> Iterator[tuple[Node, int]]:
        """Yields the members that take space, the inherited ones too, each with its byte offset."""
        for element in self.items("elements"):
            if element.tag == "inheritance":
                offset = start + element.number("offset") // 8
                yield from element["baseType"].plain.data_members(offset)
            elif element.tag == "member" and not element.is_static:
                yield element, start + element.number("offset") // 8
