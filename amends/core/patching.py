"""Changes some fields of a stored value. The others stay exactly as they are."""

from contextlib import suppress
from typing import Any

from msgspec import inspect as shapes

from amends.core.building import Misfit, assemble, build, has_rules, initialise
from amends.core.conversion import capture, interpret
from amends.core.encoding import Instance, Secret, Tree, contents, revealed, same, walk
from amends.core.masking import MASK, Masker
from amends.core.reading import Reader, as_json
from amends.core.shapes import RECORDS, RecordType, class_of, computed, hints, named, shape_of, unwrap, vocabulary

Fields = dict[str, Tree]


def patched(declared: Any, stored: Tree, patch: Any, masker: Masker, where: str, *, for_undo: bool = False) -> Tree:
    """`stored` with the patch, which is validated like a start. `masker` is the one with which it was shown.

    An undo's patch is not refused for what is wrong with the other fields by now, such as a date that has passed.
    """
    patcher = _Patcher(declared, stored, masker, for_undo)
    tree = patcher.value(declared, stored, patch, where, False)
    patcher.reader.finish()
    return interpret(tree, shape_of(declared), "tagged")


def differences(before: Fields, after: Fields, *, as_numbers: bool = False) -> list[str]:
    return [name for name in after if name not in before or not same(before[name], after[name], as_numbers=as_numbers)]


def _has_mask(tree: Tree) -> bool:
    return any(isinstance(part, str) and MASK in part for part in walk(tree))


class _Patcher:
    def __init__(self, declared: Any, stored: Tree, masker: Masker, for_undo: bool) -> None:
        self.reader = Reader(declared)
        self.reader.secrets.append(stored)
        self._masker, self._words, self._for_undo = masker, vocabulary(shape_of(declared)), for_undo
        self._hides = bool(masker) or any(isinstance(part, Secret) for part in walk(stored))

    def value(self, declared: Any, stored: Tree, given: Any, path: str, secret: bool) -> Tree:
        bare, keywords, _ = unwrap(shape_of(declared))
        hidden = secret or isinstance(stored, Secret)
        # What comes back as it was shown, masks and all, is not a change.
        with suppress(ValueError):
            if stored is not None and same(as_json(given), MASK if hidden else self._masker.show(stored, self._words)):
                return stored
        if isinstance(bare, RECORDS) and isinstance(given, dict) and isinstance(contents(stored), dict):
            tree = self._record(bare, revealed(stored), given, path, hidden or bool(keywords.get("writeOnly")))
        elif self._hides and _has_mask(given) and not _has_mask(stored):
            self.reader.refuse(f"{path} has the mask {MASK}, which stands for a hidden value. Send the real value")
            return stored
        else:
            tree = capture(self.reader.typed(declared, given, path, hidden))
        # It stays secret even if a deploy has taken that out of the declaration.
        return Secret(tree) if isinstance(stored, Secret) and tree is not None else tree

    def _record(self, shape: RecordType, stored: Tree, patch: dict[str, Any], path: str, secret: bool) -> Tree:
        before, known = contents(stored), len(self.reader.problems)
        given = {
            name: self.value(hints(shape)[name], before.get(name), item, place, secret)
            for name, item, place in self.reader.fields(shape, patch, path, secret)
        }
        given = {name: given[name] for name in differences(before, given)}
        if not given or len(self.reader.problems) > known:
            return stored
        after = self._by_its_rules(shape, before, given, path)
        for name in computed(shape) & given.keys() & before.keys():
            if not same(given[name], after.fields[name]):
                self.reader.refuse(f"{path}.{name} is computed, so leave it out")
        return after.fields if isinstance(shape, shapes.TypedDictType) else after

    def _by_its_rules(self, shape: RecordType, before: Fields, given: Fields, path: str) -> Instance:
        """Run `__post_init__` on the patched record, and take from it only what the patch has caused.

        A field that it would also change without the patch, such as a fresh id or the time, keeps its stored value.
        """
        own, merged = computed(shape), before | given
        if not has_rules(shape):
            return Instance(class_of(shape).__name__, merged)
        unpatched, after = _made(shape, before), _made(shape, merged)
        if isinstance(after, str):
            if not (self._for_undo and isinstance(unpatched, str)):
                self.reader.refuse(f"{path}: ", after)
            return Instance(class_of(shape).__name__, merged)
        # If the stored record no longer passes, a second go with the patch shows what it makes afresh each time.
        control, expected = (_made(shape, merged), after.fields) if isinstance(unpatched, str) else (unpatched, before)
        for name, item in after.fields.items():
            is_steady = isinstance(control, Instance) and same(control.fields.get(name), expected.get(name))
            if name in own:
                item = item if is_steady or name not in before else before[name]
            elif name not in given and not (name in before and is_steady and expected is before):
                continue
            if name not in merged or not same(item, merged[name]):
                merged[name] = Secret(item) if isinstance(before.get(name), Secret) and item is not None else item
        return Instance(after.name, merged, after.attributes)


def _made(shape: RecordType, fields: Fields) -> Instance | str:
    """The record as its own rules leave it, or what they object to."""
    known, own = named(shape), computed(shape)
    if missing := [name for name, field in known.items() if field.required and name not in {*fields, *own}]:
        return f"{missing[0]} is required"
    try:
        values = {name: build(fields[name], known[name].type, name) for name in known.keys() & fields.keys() - own}
        made: Instance = capture(initialise(assemble(shape, values)))
    except (Misfit, TypeError, ValueError) as error:
        return str(error)
    return made
