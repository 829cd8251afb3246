"""A user's function whose parameters are filled in by name."""

import inspect
import sys
import threading
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import _GeneratorContextManagerBase
from types import AsyncGeneratorType, GeneratorType
from typing import Any, get_type_hints

from amends.core.building import Misfit, build
from amends.core.context import Context
from amends.core.encoding import ATOMS, Tree
from amends.core.errors import DeclarationError, NeedsFix, Unfinished
from amends.core.shapes import shape_of
from amends.core.workflow import check_type

# Not every iterator: a database's cursor is one, and its statement has run.
_LAZY = (Awaitable, GeneratorType, AsyncGeneratorType, map, filter, zip, enumerate, _GeneratorContextManagerBase)
_loops = threading.local()


class Call:
    def __init__(self, function: Callable[..., Any]) -> None:
        if not inspect.isfunction(function):
            raise DeclarationError(
                f"{function!r} is not a plain function. Pass one made with `def`, without calling it."
            )
        refuse_generator(function)
        self.function = function
        self.name = function.__name__
        try:
            hints = get_type_hints(function, include_extras=True)
        except NameError as error:
            raise DeclarationError(
                f"The annotations of {self.name} cannot be read: {error}. Import it at run time."
            ) from None
        self.annotated = set(hints)
        self.returns: Any = hints.get("return", Any)
        self.parameters: dict[str, Any] = {}
        self.contexts: list[str] = []
        for name, parameter in inspect.signature(function).parameters.items():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise DeclarationError(f"{self.name} takes `{parameter}`. Name each parameter that it reads.")
            if hints.get(name) is Context or (name == "ctx" and name not in hints):
                self.contexts.append(name)
            else:
                self.parameters[name] = hints.get(name, Any)

    def check(self, available: Mapping[str, Any], may_be_missing: Collection[str] = ()) -> None:
        """`available` has the type of each value. A parameter without an annotation, as a lambda's are, takes it."""
        for name, declared in self.parameters.items():
            if name not in available:
                raise DeclarationError(
                    f"{self.name} takes '{name}', which is neither an input field nor an earlier step. "
                    f"Rename it to one of: {', '.join(available)}."
                )
            if name not in self.annotated:
                self.parameters[name] = available[name]
                continue
            check_type(f"The parameter '{name}' of {self.name}", declared)
            if name in may_be_missing:
                try:
                    build(None, shape_of(declared))
                except Misfit:
                    raise DeclarationError(
                        f"{self.name} takes '{name}', a step that may not have run. Add `| None` to its type."
                    ) from None

    def argument(self, name: str, tree: Tree, *, for_undo: bool = False) -> Any:
        if tree is None and name not in self.annotated:
            return None
        try:
            return build(tree, shape_of(self.parameters[name]), name, for_undo=for_undo)
        except Misfit as error:
            raise NeedsFix(f"{self.name} cannot take the run's '{name}': {error}.", code="BAD_ARGUMENT") from None

    def __call__(self, look_up: Callable[[str], Tree], context: Context, *, for_undo: bool = False) -> Any:
        arguments = {name: self.argument(name, look_up(name), for_undo=for_undo) for name in self.parameters}
        return finished(self.function(**arguments, **dict.fromkeys(self.contexts, context)), self.name)


def refuse_generator(function: Callable[..., Any]) -> None:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise DeclarationError(f"{function.__name__} has a `yield`, so calling it would do nothing. Use `return`.")


def finished(result: Any, name: str) -> Any:
    """What a function has returned, once its work is done. Work that nobody would ever run is refused."""
    futures = sys.modules.get("concurrent.futures")
    while True:
        if inspect.isawaitable(result):
            result = _awaited(result)
        elif futures and isinstance(result, futures.Future):
            result = result.result()
        else:
            break
    pending, seen = [result], set()
    while pending:
        if type(part := pending.pop()) in ATOMS or id(part) in seen:
            continue
        if isinstance(part, dict | list | tuple | set):
            seen.add(id(part))
            pending += part.values() if isinstance(part, dict) else part
        elif isinstance(part, _LAZY) or type(part).__module__ in ("itertools", "concurrent.futures._base"):
            raise Unfinished(f"{name} returned work that has not been done ({type(part).__name__}). Finish it first.")
    return result


def _awaited(awaitable: Any) -> Any:
    # Loaded only here, since it would add a tenth to every cold start.
    import asyncio

    # The loop outlives the call, because a client that a module keeps is tied to the loop that it first ran on.
    if not hasattr(_loops, "own") or _loops.own.is_closed():
        _loops.own = asyncio.new_event_loop()
    loop = awaitable.get_loop() if isinstance(awaitable, asyncio.Future) else _loops.own
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        # A thread runs one loop at a time, and this one has its own, as in an async test.
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(loop.run_until_complete, awaitable).result()
    asyncio.set_event_loop(loop)
    return loop.run_until_complete(awaitable)
