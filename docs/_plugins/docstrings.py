"""A Griffe extension that fits ipusim's docstrings and functions to the API reference."""

import inspect
import re
from typing import Any

import griffe

TERMS = re.compile(r"^(\w+(?:, \w+)*): ", re.MULTILINE)


class TermLists(griffe.Extension):
    """Makes a list item of each `name: meaning` line, which Markdown would run together."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            summary, gap, body = obj.docstring.value.partition("\n\n")
            obj.docstring.value = summary + gap + TERMS.sub(r"\n- **\1**: ", body)


class GeneratedFunctions(griffe.Extension):
    """Shows the operations that a factory makes as functions. The source shows only assignments."""

    def on_package(self, *, pkg: griffe.Module, **_: Any) -> None:
        for name, member in pkg["ops"].members.items():
            if not member.is_exported or not member.is_attribute:
                continue
            function = griffe.dynamic_import(member.path)
            parameters = [
                griffe.Parameter(
                    each.name,
                    kind=griffe.ParameterKind[each.kind.name.lower()],
                    default=None if each.default is each.empty else repr(each.default),
                )
                for each in inspect.signature(function).parameters.values()
            ]
            pkg["ops"][name] = griffe.Function(
                name,
                parameters=griffe.Parameters(*parameters),
                docstring=griffe.Docstring(function.__doc__),
            )


class PrivateConstructors(griffe.Extension):
    """Hides the constructors of the classes that users receive and never make."""

    RECEIVED = frozenset(
        {
            *("Difference", "Profile", "Program", "Result", "TileError", "Trace"),
            *("AssemblyError", "OutOfMemory", "ComputeSet", "DataStream", "RemoteBuffer", "Tensor"),
            *("Dispatch", "IpuDevice", "Primitive", "Results"),
        }
    )

    def on_class(self, *, cls: griffe.Class, **_: Any) -> None:
        if cls.name in self.RECEIVED:
            cls.members.pop("__init__", None)
