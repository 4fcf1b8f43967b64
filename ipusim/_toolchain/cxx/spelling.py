"""Spells the types in debug information as Poplar's users write them."""

from __future__ import annotations

from ipusim._toolchain.cxx.debug_info import Node

_BASIC_NAMES = {"__fp16": "half", "_Float16": "half"}
_SUFFIXES = {"pointer_type": " *", "reference_type": " &", "rvalue_reference_type": " &&"}
_PREFIXES = {"const_type": "const ", "volatile_type": "volatile "}


def full_name(type: Node) -> str:
    """Returns the name that a vertex is known by, with every scope and template argument."""
    return _spell(type, is_brief=False)


def brief_name(type: Node) -> str:
    """Spells a type without Poplar's scopes and the template arguments that have their defaults."""
    return _spell(type, is_brief=True)


def source_name(type: Node) -> str:
    """Returns clang's own spelling of a class, which it can read back."""
    name = "".join(f"::{scope.name}" for scope in [*_scopes(type), type])
    return name.replace("(anonymous namespace)::", "")


def template_name(type: Node) -> str:
    """Returns the qualified name of a class without its arguments, such as `poplar::Vector`."""
    return "::".join(scope.name.partition("<")[0] for scope in [*_scopes(type), type])


def enumerator(type: Node, value: int) -> str:
    """Returns the name that an enumeration gives a value, or else the number."""
    names = (each.name for each in type.items("elements") if each.number("value") == value)
    return next(names, str(value))


def _scopes(node: Node) -> list[Node]:
    """Lists the namespaces and classes around a node, outermost first, less the unnamed ones."""
    if "scope" not in node:
        return []
    scope = node["scope"]
    is_spelt = scope.name and "exportSymbols" not in scope
    return [*_scopes(scope), scope] if is_spelt else _scopes(scope)


def _spell(type: Node, is_brief: bool) -> str:
    if type.tag == "BasicType":
        return _BASIC_NAMES.get(type.name, type.name)
    if type.tag == "array_type":
        element = _spell(type["baseType"], is_brief)
        counts = [each.number("count") for each in type.items("elements")]
        if type.has_flag("Vector"):
            return f"{element.replace('unsigned ', 'u').replace(' ', '')}{counts[0]}"
        return element + "".join(f"[{count}]" for count in counts)
    if type.is_class or type.tag == "enumeration_type":
        return "::".join([*_qualifiers(type, is_brief), _with_arguments(type, is_brief)])
    inner = _spell(type["baseType"], is_brief) if "baseType" in type else "void"
    return _PREFIXES.get(type.tag, "") + inner + _SUFFIXES.get(type.tag, "")


def _qualifiers(type: Node, is_brief: bool) -> list[str]:
    names = [_with_arguments(scope, is_brief) for scope in _scopes(type)]
    return [] if is_brief and names == ["poplar"] else names


def _with_arguments(type: Node, is_brief: bool) -> str:
    if "templateParams" not in type:
        return type.name
    arguments = type.items("templateParams")
    while is_brief and arguments and "defaulted" in arguments[-1]:
        arguments.pop()
    spelt = [text for argument in arguments for text in _argument(argument, is_brief)]
    return f"{type.name.partition('<')[0]}<{', '.join(spelt)}>"


def _argument(argument: Node, is_brief: bool) -> list[str]:
    if argument.tag == "GNU_template_parameter_pack":
        return [text for each in argument.items("value") for text in _argument(each, is_brief)]
    if argument.tag == "GNU_template_template_param":
        return [argument.text("value").strip('!"')]
    if argument.tag == "TemplateTypeParameter":
        return [_spell(argument["type"], is_brief) if "type" in argument else "void"]
    if not argument.text("value").startswith("i"):  # It is an address, or a float.
        return [argument.text("value").rpartition("@")[2]]
    type, value = argument["type"].plain, argument.number("value")
    underlying = type["baseType"].plain if "baseType" in type else type
    if "unsigned" in underlying.text("encoding"):
        value %= 1 << underlying.number("size")
    if type.tag == "enumeration_type":
        scopes = _qualifiers(type, is_brief)
        if type.has_flag("EnumClass") and not (
            is_brief and template_name(type).startswith("poplar::")
        ):
            scopes.append(type.name)
        return ["::".join([*scopes, enumerator(type, value)])]
    return [str(bool(value)).lower() if type.name == "bool" else str(value)]
