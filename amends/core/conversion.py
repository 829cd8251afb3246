"""Between users' objects and trees. Nothing here validates a value again: that was done when it came in."""

import dataclasses
import math
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import cache
from typing import Any, Literal
from uuid import UUID

import msgspec
from msgspec import NODEFAULT, UNSET, Struct
from msgspec import inspect as shapes

from amends.core.encoding import Instance, Members, Secret, Tree, contents, plain, revealed
from amends.core.shapes import (
    CHOICES,
    RECORDS,
    SCALARS,
    TEXTUAL,
    RecordType,
    choices,
    class_of,
    computed,
    constant_default,
    is_sensitive,
    item_types,
    member_for,
    named,
    shape_of,
    unwrap,
)

MAX_DEPTH = 32

# Where a tree is from: a function has just returned it, or it was stored with its tags, or as plain JSON.
Origin = Literal["new", "tagged", "plain"]

_UNTYPED = (shapes.AnyType, shapes.CustomType)


def capture(value: Any, depth: int = 0) -> Tree:
    """Raises TypeError or ValueError for what cannot be stored."""
    match value:
        case Enum():
            return capture(value.value, depth)
        case None | bool():
            return value
        case str():
            return str.encode(value).decode()
        case int():
            return int(value)
        case float() if not math.isfinite(value):
            raise ValueError(f"{value} is not a JSON number")
        case float():
            return float(value)
        case datetime() | time():
            return value
        case Decimal() | date() | timedelta() | UUID():
            # A subclass becomes its base.
            base = next(kind for kind in (Decimal, date, timedelta, UUID) if isinstance(value, kind))
            return value if type(value) is base else _as_base(value)
        case bytes() | bytearray() | memoryview():
            return bytes(value)
    if depth >= MAX_DEPTH:
        raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep")
    if isinstance(value, dict):
        return {capture(key, depth + 1): capture(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(capture(item, depth + 1) for item in value)
    if isinstance(value, set | frozenset):
        items = sorted((capture(item, depth + 1) for item in value), key=lambda item: repr(plain(item)))
        return Members(items, isinstance(value, frozenset))
    cls: Any = type(value)
    if (names := _names(cls)) is not None:
        return _capture_record(value, cls, names, depth + 1)
    # boto3 gives DynamoDB's binary values a class of their own.
    if type(value).__name__ == "Binary" and hasattr(value, "__bytes__"):
        return bytes(value)
    raise TypeError(f"an object of type {type(value).__name__} cannot be stored")


def _as_base(value: Decimal | date | timedelta | UUID) -> Tree:
    if isinstance(value, timedelta):
        return timedelta(value.days, value.seconds, value.microseconds)
    if isinstance(value, date):
        return date.fromordinal(value.toordinal())
    return Decimal(value) if isinstance(value, Decimal) else UUID(int=value.int)


@cache
def _names(cls: Any) -> dict[str, str] | None:
    """A record's attributes, each with the name that it is stored under."""
    if issubclass(cls, Struct):
        return dict(zip(cls.__struct_fields__, cls.__struct_encode_fields__, strict=True))
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else getattr(cls, "__attrs_attrs__", None)
    return None if fields is None else {field.name: field.name for field in fields}


def _capture_record(value: Any, cls: Any, names: dict[str, str], depth: int) -> Tree:
    config = getattr(cls, "__struct_config__", None)
    found = {config.tag_field: config.tag} if config and config.tag_field else {}
    found |= {key: item for name, key in names.items() if (item := getattr(value, name, UNSET)) is not UNSET}
    record = Instance(cls.__name__, {key: capture(item, depth) for key, item in found.items()})
    if _hook(cls):
        # If they cannot be stored, such as a compiled pattern, only running it again can bring them back.
        with suppress(TypeError, ValueError):
            others = getattr(value, "__dict__", {}).items()
            record.attributes = {name: capture(item, depth) for name, item in others if name not in names}
    # The class knows its sensitive fields even where no annotation says that it is returned.
    try:
        shape = shape_of(cls)
    except (TypeError, NameError):
        written = {
            name: str(hint) for base in cls.__mro__ for name, hint in getattr(base, "__annotations__", {}).items()
        }
        for name, key in names.items():
            if key in record.fields and any(word in written.get(name, "") for word in ("Sensitive", "writeOnly")):
                record.fields[key] = Secret(record.fields[key])
        return record
    return interpret(record, shape, "tagged") if is_sensitive(shape) else record


def _hook(cls: type) -> Any:
    return getattr(cls, "__post_init__", None) or getattr(cls, "__attrs_post_init__", None)


def as_sent(value: Any) -> Any:
    """What to send for a dataclass: not the fields that it computes, which are made again when it arrives."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: as_sent(getattr(value, field.name)) for field in dataclasses.fields(value) if field.init}
    if isinstance(value, dict):
        return {key: as_sent(item) for key, item in value.items()}
    return [as_sent(item) for item in value] if isinstance(value, list | tuple) else value


def interpret(tree: Tree, shape: shapes.Type, origin: Origin) -> Tree:
    """Add what the declared type says: which parts are secret, what their text stands for, and new fields' defaults.

    A part that does not fit stays as it is. In plain JSON it is also hidden, since nothing says what it once was.
    """
    bare, keywords, _ = unwrap(shape)
    inner = revealed(tree)
    if inner is None:
        return None
    if isinstance(bare, shapes.UnionType):
        member = member_for(bare, contents(inner))
        typed = interpret(inner, member, origin) if member else _unexplained(inner, bare, origin)
    else:
        typed = _typed(inner, bare, origin)
    return Secret(typed) if inner is not tree or keywords.get("writeOnly") else typed


def _typed(tree: Tree, shape: shapes.Type, origin: Origin) -> Tree:
    if isinstance(shape, _UNTYPED):
        return tree
    if isinstance(tree, str) and type(shape) in TEXTUAL:
        with suppress(msgspec.ValidationError):
            return capture(msgspec.convert(tree, TEXTUAL[type(shape)]))
    elif isinstance(shape, RECORDS) and isinstance(tree, dict | Instance):
        return _typed_record(tree, shape, origin)
    elif isinstance(shape, shapes.DictType) and isinstance(tree, dict | Instance):
        pairs = contents(tree).items()
        typed = {_typed_key(k, shape.key_type, origin): interpret(v, shape.value_type, origin) for k, v in pairs}
        return typed if len(typed) == len(pairs) else _unexplained(tree, shape, origin)
    elif isinstance(tree, list | tuple) and (types := item_types(shape, len(tree))) is not None:
        items = [interpret(item, type, origin) for item, type in zip(tree, types, strict=True)]
        if isinstance(shape, shapes.SetType | shapes.FrozenSetType):
            return Members(items, isinstance(shape, shapes.FrozenSetType))
        return items if isinstance(shape, shapes.ListType) else tuple(items)
    return _unexplained(tree, shape, origin)


def _typed_key(key: Tree, shape: shapes.Type, origin: Origin) -> Tree:
    if origin == "plain" and isinstance(unwrap(shape)[0], shapes.IntType | shapes.FloatType | shapes.BoolType):
        with suppress(Misfit):
            key = build(key, shape)
    return interpret(key, shape, origin)


def _unexplained(tree: Tree, shape: shapes.Type, origin: Origin) -> Tree:
    return Secret(tree) if is_sensitive(shape) or (origin == "plain" and isinstance(tree, dict | list)) else tree


def _typed_record(tree: Tree, shape: RecordType, origin: Origin) -> Tree:
    known, fields = named(shape), contents(tree)
    attributes = tree.attributes if isinstance(tree, Instance) else None
    if origin == "new" and isinstance(tree, dict) and not isinstance(shape, shapes.TypedDictType):
        # A dict that was returned for a dataclass becomes one now, so that its defaults and rules apply just once.
        with suppress(Misfit, TypeError, ValueError):
            made = capture(build(tree, shape))
            kept = {name: item for name, item in fields.items() if name not in known or isinstance(item, Secret)}
            fields, attributes = fields | made.fields | kept, made.attributes
    typed = {
        name: interpret(item, known[name].type, origin)
        if name in known
        else (Secret(item) if origin == "plain" and name != getattr(shape, "tag_field", None) else item)
        for name, item in fields.items()
    }
    if isinstance(shape, shapes.TypedDictType):
        return typed
    omits_defaults = isinstance(shape, shapes.StructType) and class_of(shape).__struct_config__.omit_defaults
    if typed.keys() != known.keys() and not omits_defaults and not undeclared(typed, shape):
        for name, field in known.items():
            if name not in typed and (default := constant_default(field)) is not NODEFAULT:
                typed[name] = interpret(capture(default), field.type, "tagged")
    return Instance(class_of(shape).__name__, typed, attributes)


def undeclared(fields: dict[str, Tree], shape: RecordType) -> list[str]:
    """Stored fields that are gone. A field that is new may be one of these renamed, so its default would be a guess."""
    return [name for name in fields if name not in named(shape) and name != getattr(shape, "tag_field", None)]


class Misfit(Exception):
    """A tree cannot be had as a type. The text never quotes a value."""


def build(tree: Tree, shape: shapes.Type, path: str = "it", *, for_undo: bool = False) -> Any:
    """A fresh object of the type, with the very value of the tree."""
    bare, _, optional = unwrap(shape)
    tree = revealed(tree)
    if isinstance(bare, _UNTYPED):
        return untyped(tree)
    if tree is None and (optional or isinstance(bare, shapes.NoneType) or None in choices(bare)):
        return None
    data = contents(tree)
    if isinstance(bare, shapes.UnionType):
        if member := member_for(bare, data) or member_for(bare, plain(data)):
            return build(tree, member, path, for_undo=for_undo)
        for member in () if tree is None else bare.types:
            with suppress(Misfit):
                return build(tree, member, path, for_undo=for_undo)
    elif isinstance(bare, RECORDS) and isinstance(data, dict):
        return _build_record(tree, bare, path, for_undo)
    elif isinstance(bare, shapes.StructType) and bare.array_like and isinstance(data, list):
        names = [*filter(None, [bare.tag_field]), *named(bare)]
        return _build_record(dict(zip(names, data, strict=False)), bare, path, for_undo)
    elif isinstance(bare, shapes.DictType) and isinstance(data, dict):
        built = {
            _hashable(build(key, bare.key_type, f"a key of {path}"), path): build(
                item, bare.value_type, f"{path}[...]", for_undo=for_undo
            )
            for key, item in _with_text_keys(data, bare).items()
        }
        if len(built) == len(data):
            return built
    elif isinstance(data, list | tuple) and (types := item_types(bare, len(data))) is not None:
        pairs = enumerate(zip(data, types, strict=True))
        items = [build(item, type, f"{path}[{index}]", for_undo=for_undo) for index, (item, type) in pairs]
        return _collected(items, bare, path)
    elif type(bare) in SCALARS or isinstance(bare, CHOICES):
        with suppress(msgspec.ValidationError):
            return _scalar(tree, bare, path)
    found = "None" if tree is None else f"a {type(data).__name__}"
    raise Misfit(f"{path} is {found}, which is not {_describe(bare)}")


def _with_text_keys(data: dict[Tree, Tree], shape: shapes.DictType) -> dict[Tree, Tree]:
    """JSON's keys are text, so `dict[str, ...]` takes numbers too."""
    if not isinstance(unwrap(shape.key_type)[0], shapes.StrType):
        return data
    return {str(key) if type(key) in (int, float) else key: item for key, item in data.items()}


def _hashable(value: Any, path: str) -> Any:
    try:
        hash(value)
    except TypeError:
        raise Misfit(f"{path} holds records as its keys or members, so its type must name their class") from None
    return value


def _collected(items: list[Any], shape: shapes.Type, path: str) -> Any:
    if isinstance(shape, shapes.SetType | shapes.FrozenSetType):
        return (set if isinstance(shape, shapes.SetType) else frozenset)(_hashable(item, path) for item in items)
    if isinstance(shape, shapes.NamedTupleType):
        return class_of(shape)(*items)
    return items if isinstance(shape, shapes.ListType) else tuple(items)


def _scalar(tree: Tree, shape: Any, path: str) -> Any:
    kind: Any = SCALARS.get(type(shape)) or getattr(shape, "cls", None) or Literal[shape.values]
    if type(tree) is kind or (kind in (datetime, time) and isinstance(tree, kind)):
        return tree
    if kind is str and isinstance(tree, bytes):
        raise Misfit(f"{path} is bytes, which is not text")
    data = plain(tree)
    value = msgspec.convert(data, kind, strict=False)
    if kind in (int, float) and Decimal(str(value)) != Decimal(str(data)):
        raise Misfit(f"{path} has more digits than {_describe(shape)} holds")
    return value


def _describe(shape: Any) -> str:
    if isinstance(shape, shapes.UnionType):
        return " or ".join(_describe(unwrap(member)[0]) for member in shape.types)
    if isinstance(shape, CHOICES):
        return f"one of {', '.join(map(str, choices(shape)))}"
    name = class_of(shape).__name__ if hasattr(shape, "cls") else getattr(SCALARS.get(type(shape)), "__name__", "")
    name = name or type(shape).__name__.removesuffix("Type").removeprefix("Var").lower()
    return "None" if name == "none" else f"{'an' if name[0].lower() in 'aeio' else 'a'} {name}"


def untyped(tree: Tree) -> Any:
    """With no type to ask for, a record is a dict."""
    tree = contents(tree)
    if isinstance(tree, dict):
        return {_hashable(untyped(key), "it"): untyped(item) for key, item in tree.items()}
    if isinstance(tree, Members):
        items = [untyped(item) for item in tree]
        with suppress(TypeError):
            return frozenset(items) if tree.frozen else set(items)
        return items
    return type(tree)(map(untyped, tree)) if isinstance(tree, list | tuple) else tree


def _build_record(tree: Tree, shape: RecordType, path: str, for_undo: bool) -> Any:
    cls, fields, values = class_of(shape), contents(tree), {}
    # Such a record had all its fields when it was stored, so one that it lacks has been declared since.
    was_whole = isinstance(tree, Instance) and tree.name == cls.__name__
    attributes = tree.attributes if was_whole else None
    if (tag_field := getattr(shape, "tag_field", None)) and fields.get(tag_field, shape.tag) != shape.tag:  # type: ignore[union-attr]
        raise Misfit(f"{path} is not {_describe(shape)}")
    for name, field in named(shape).items():
        if name in fields:
            values[name] = build(fields[name], field.type, f"{path}.{name}", for_undo=for_undo)
        elif was_whole and (gone := undeclared(fields, shape)):
            raise Misfit(f"{path} has '{gone[0]}' and no '{name}', so a field may have been renamed")
        elif was_whole and field.default_factory is not NODEFAULT and constant_default(field) is NODEFAULT:
            raise Misfit(f"{path} has no '{name}', and its default would be another one each time")
        elif field.required and (attributes is not None or name not in computed(shape)):
            raise Misfit(f"{path} has no '{name}'")
    record = assemble(shape, values)
    if attributes is not None:
        getattr(record, "__dict__", {}).update(untyped(attributes))
        return record
    try:
        return initialise(record)
    except Exception as error:
        if for_undo:
            return assemble(shape, values)
        raise Misfit(f"{path} is refused by {cls.__name__}: {error}") from None


def assemble(shape: RecordType, values: dict[str, Any]) -> Any:
    """A record with these values and its defaults for the rest. None of its own code runs, but for their factories."""
    if isinstance(shape, shapes.TypedDictType):
        return dict(values)
    cls, whole = class_of(shape), {}
    for name, field in named(shape).items():
        if name in values or not field.required:
            default = field.default_factory if name not in values else NODEFAULT
            whole[field.name] = values.get(name, field.default) if default is NODEFAULT else default()
    whole = {name: UNSET if value is NODEFAULT else value for name, value in whole.items()}
    if isinstance(shape, shapes.StructType):
        # A Struct can only be made by calling its class, so a twin without the hook is called in its place.
        record = _without_hook(cls)(**whole)
        vars(object)["__class__"].__set__(record, cls)
        return record
    record = object.__new__(cls)
    for name, value in whole.items():
        object.__setattr__(record, name, value)
    return record


@cache
def _without_hook(cls: Any) -> Any:
    return type(cls)(cls.__name__, (cls,), {"__post_init__": lambda self: None}) if _hook(cls) else cls


def has_rules(shape: RecordType) -> bool:
    return bool(_hook(class_of(shape)) or hasattr(class_of(shape), "__attrs_attrs__"))


def initialise(record: Any) -> Any:
    """Run the record's own rules, which may raise, and may set its fields."""
    for field in getattr(record, "__attrs_attrs__", ()):
        if field.validator:
            field.validator(record, field, getattr(record, field.name))
    if hook := _hook(type(record)):
        hook(record)
    return record
