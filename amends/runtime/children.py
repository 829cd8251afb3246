"""An approval as a saga's step: a run of its own, which tells the saga how it ended."""

from contextlib import suppress
from typing import Any

import msgspec

from amends.core.conversion import as_sent, capture
from amends.core.errors import Conflict, Invalid, NeedsFix, NotFound
from amends.core.masking import traces_of
from amends.core.run import SYSTEM, Parent, Run
from amends.core.saga import actions, arguments, flow
from amends.core.saga.arguments import SagaChange
from amends.core.saga.record import StepRecord
from amends.core.saga.steps import AskApproval
from amends.core.shapes import TEXTUAL
from amends.runtime import registry, runs, store
from amends.runtime.kinds import AnyChange


def ask(change: SagaChange, step: StepRecord, declared: AskApproval, request: Any) -> None:
    run = change.run
    # Started already, by an attempt whose end nobody saw: its request stands, whatever this one computed.
    if store.load(declared.approval, run.child_id(step)):
        return
    sent = msgspec.to_builtins(as_sent(request), builtin_types=tuple(TEXTUAL.values()))
    tree = capture(request)
    # Only the secrets that the request holds: an approval is seen by more people, and needs no others.
    secrets = arguments.masker_for(change, declared.takes, step).found_in(tree) | traces_of(tree)
    parent = Parent(run.workflow, run.id, run.key_of(step))
    try:
        runs.start(declared.approval, run.child_id(step), sent, SYSTEM, parent, secrets)
    except Invalid as error:
        raise NeedsFix(f"The approval cannot be asked for: {error}", code="INVALID_REQUEST") from None


def withdraw(change: SagaChange, step: StepRecord, declared: AskApproval) -> None:
    # The request may never have been made, or may have ended by itself.
    with suppress(NotFound, Conflict):
        reason = f"The {change.run.workflow} run '{change.run.id}' no longer needs it."
        runs.act(declared.approval, change.run.child_id(step), "withdraw", {"reason": reason}, SYSTEM)


def answer(change: AnyChange) -> None:
    child: Run = change.run
    assert child.parent
    status, reason = (child.status, child.reason) if child.ended else ("WITHDRAWN", "It was deleted.")
    key, outcome = child.parent.key, {"id": child.id, "status": status, "reason": reason}

    def rule(parent: SagaChange) -> None:
        actions.answer(parent, key, outcome)
        flow.advance(parent)

    with suppress(NotFound):
        saga = registry.workflow(child.parent.workflow)
        runs.signal(saga, store.get(saga, child.parent.id), rule, SYSTEM)
