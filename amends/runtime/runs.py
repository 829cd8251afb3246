"""What clients do with runs. The API, the pages and other runs all come through here."""

import os
import re
import time
from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from amends.core import driving
from amends.core.conversion import capture, interpret
from amends.core.encoding import Tree, contents, same
from amends.core.errors import Conflict, Invalid, NotFound, Unavailable
from amends.core.masking import clip
from amends.core.patching import differences
from amends.core.reading import read
from amends.core.run import PAUSED, SYSTEM, Parent, Run, timestamp
from amends.core.shapes import constant_default
from amends.core.spelling import fold
from amends.core.values import Value, digest
from amends.core.workflow import Workflow
from amends.runtime import executions, spill, store
from amends.runtime.kinds import AnyChange, kind_of


def is_id(id: str) -> bool:
    # Clients drop "." and ".." from a URL, so a run of that name could never be reached.
    return bool(re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", id)) and id not in (".", "..")


def get(workflow: Workflow, id: str) -> Run:
    if not is_id(id):
        raise NotFound(f"'{workflow.name}' has no run '{clip(id, 80)}'.")
    return store.get(workflow, id)


def start(
    workflow: Workflow, id: str | None, sent: Any, actor: str, parent: Parent | None = None, secrets: Iterable[str] = ()
) -> tuple[Run, bool]:
    """Returns the run, and whether this call created it. `secrets` are those of its parent that the input holds."""
    id = os.urandom(10).hex() if id is None else id
    if not is_id(id):
        raise Invalid("id must be 1 to 64 letters, digits, _, - and . (and not just one or two dots).")
    kind = kind_of(workflow)
    mark = parent.key if parent else digest(msgspec.json.encode(sent, order="sorted").decode(), 16)
    try:
        accepted = kind.read_input(workflow, sent, native=parent is not None)
    except Invalid:
        # What was valid when the run began may not be today, and a late repeat must still find its run.
        if (run := store.load(workflow, id)) and not run.deleted and run.sent == mark:
            return run, False
        raise
    try:
        data = contents(interpret(kind.stored_input(accepted), workflow.shape, "tagged"))
    except (TypeError, ValueError) as error:
        raise Invalid(f"The input cannot be stored: {error}.") from None
    # A repeat must not store its document again, nor need an upload that has expired.
    if kind.has_documents and (run := store.load(workflow, id)) and not run.deleted:
        return _repeated(workflow, run, mark, data, sent), False
    for _ in range(3):
        run = workflow.record(
            workflow=workflow.name, id=id, nonce=os.urandom(10).hex(), created_at=store.now(), input=Value("{}")
        )
        change = store.opened(workflow, run, actor)
        run.input, run.sent, run.parent = change.keep_input(data), mark, parent
        change.add_secrets(set(secrets))
        change.record("RUN_STARTED", by=actor)
        executions.appoint(change, express=f"{workflow.name}/express" in executions.machines())
        kind.begin(change, accepted)
        run.driver.expect_by = change.now + kind.dispatch(change) + driving.GRACE
        try:
            store.save(change)
        except store.Overtaken as race:
            kind.erase(change)
            if race.winner and not race.winner.deleted:
                return _repeated(workflow, race.winner, mark, data, sent), False
            if race.winner:
                erase(workflow, race.winner)
            continue
        executions.nudge(run)
        return run, True
    raise Unavailable(f"The run '{id}' is being deleted. Try again.")


def _chosen(workflow: Workflow, data: dict[str, Tree], sent: dict[str, Any]) -> dict[str, Tree]:
    """Without the fields that a factory or `__post_init__` has filled in, which it may do afresh for each request."""

    def is_default(name: str) -> bool:
        default = constant_default(workflow.fields[name]) if name in workflow.fields else msgspec.NODEFAULT
        return default is not msgspec.NODEFAULT and same(capture(default), data[name])

    given = set(map(fold, sent))
    return {name: tree for name, tree in data.items() if fold(name) in given or is_default(name)}


def _repeated(workflow: Workflow, run: Run, mark: str, data: dict[str, Tree], sent: dict[str, Any]) -> Run:
    if run.sent != mark:
        original = store.opened(workflow, run).fields(run.original)
        if changed := differences(original, _chosen(workflow, data, sent), as_numbers=True):
            raise Conflict(f"The run '{run.id}' was started with other input ({', '.join(changed)}). Use a new id.")
    executions.nudge(run)
    return run


def act(
    workflow: Workflow, id: str, name: str, body: Any, actor: str, *, check: store.Rule = lambda change: None
) -> tuple[Run, bool]:
    """Returns the run, and whether the request repeats one that has already counted.

    `check` sees the very record that is about to be changed, and raises Conflict to leave it alone.
    """
    kind = kind_of(workflow)
    action = kind.actions.get(name)
    if action is None:
        raise NotFound(f"A {workflow.kind} has no action '{clip(name, 80)}'. It has: {', '.join(kind.actions)}.")
    run = get(workflow, id)
    request = read(action.body, body)
    mark = request.request_id and request_mark(name, request.request_id)

    is_behind = is_repeat = False

    def rule(change: AnyChange) -> None:
        nonlocal is_behind, is_repeat
        if mark and spill.has_seen(change.run, mark):
            raise _Repeat(change.run)
        # A deadline that has passed counts, even if its timer has not fired yet.
        kind.advance(change)
        is_behind = change.run.status != change.first_status
        if obstacle := obstacle_to(change, name):
            raise Conflict(obstacle)
        if request.status_at and timestamp(request.status_at.timestamp()) != timestamp(change.run.status_at):
            raise Conflict(f"The run has moved on since that status_at, and is {change.run.status}. Look at it again.")
        check(change)
        # Its id is remembered all the same: what it repeats may be discarded, and it must not then count as new.
        if (is_repeat := bool(action.apply(change, request))) and not mark:
            raise _Repeat(store.get(workflow, id))
        change.run.requests += [mark] if mark else []
        kind.advance(change)

    try:
        return signal(workflow, run, rule, actor).run, is_repeat
    except _Repeat as repeat:
        executions.nudge(repeat.run)
        return repeat.run, True
    except (Conflict, Invalid):
        # Such as a waiting run that a deploy has changed. It must show the state for which the request was refused.
        if is_behind:
            signal(workflow, store.get(workflow, id), kind.advance, SYSTEM)
        raise


def request_mark(action: str, request_id: str) -> str:
    """What a run remembers of a request that has counted."""
    return digest(f"{action} {request_id}")


class _Repeat(Exception):
    def __init__(self, run: Run) -> None:
        self.run = run


def obstacle_to(change: AnyChange, action: str) -> str | None:
    if change.run.ended:
        return f"The run has ended as {change.run.status}."
    return kind_of(change.workflow).actions[action].obstacle(change)


def signal(workflow: Workflow, run: Run, rule: store.Rule, actor: str) -> AnyChange:
    """Change a run from outside its driver: store the change first, and then wake the driver."""

    def and_summon(change: AnyChange) -> None:
        rule(change)
        executions.summon(change)

    change = store.update(workflow, run, and_summon, actor)
    executions.nudge(change.run)
    return change


def wait(workflow: Workflow, id: str, seconds: float) -> Run:
    """The run, as soon as it has ended or paused, or after the given time."""
    return _poll(workflow, id, seconds, lambda run: run.ended or run.status in PAUSED)


def _poll(workflow: Workflow, id: str, seconds: float, is_ready: Callable[[Run], bool]) -> Run:
    deadline, pause = time.monotonic() + seconds, 0.05
    while True:
        run, left = get(workflow, id), deadline - time.monotonic()
        if is_ready(run) or left <= 0:
            return run
        time.sleep(min(pause, left))
        pause = min(pause * 1.5, 0.5)


def delete(workflow: Workflow, id: str, *, force: bool) -> None:
    def mark(change: AnyChange) -> None:
        kind_of(workflow).check_delete(change)
        if not change.run.ended and not force:
            raise Conflict(f"The run is {change.run.status}. End it first, or add force=true to abandon its effects.")
        if change.run.outbox and not force:
            raise Conflict("The run still has mail or events to send. Try again later, or add force=true to drop them.")
        change.run.deleted = True
        driving.owe_wake(change.run, change.now)

    # A client that deletes a run as soon as it ends gets here a moment before its mail has gone.
    run = _poll(workflow, id, 10, lambda run: not run.ended or all(message.error for message in run.outbox))
    erase(workflow, store.update(workflow, run, mark).run)


def erase(workflow: Workflow, run: Run) -> None:
    if run.driver.token:
        executions.wake(run.driver.token)
    change = store.opened(workflow, run)
    if run.parent:
        from amends.runtime import children

        # While the record lasts the reconciler repeats this, so a saga that waits is sure to be told.
        children.answer(change)
    kind_of(workflow).erase(change)
    store.remove(run)
