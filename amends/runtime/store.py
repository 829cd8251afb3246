"""Loads and saves runs. Every change is one conditional write of the whole record."""

import os
import random
import time
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
from botocore.exceptions import ClientError

from amends.core import driving
from amends.core.change import Change
from amends.core.errors import NotFound, Unavailable
from amends.core.run import SYSTEM, Run
from amends.core.workflow import Workflow
from amends.runtime import aws, spill, table, telemetry

W = TypeVar("W", bound=Workflow)
Rule = Callable[[Change[Any, Any]], object]

_STAMPS = 6
_TRIES = 25


def now() -> float:
    return round(time.time(), 3)


def load(workflow: Workflow, id: str) -> Run | None:
    """The stored record, even of a run that is being deleted."""
    item = table.get(table.key(workflow.name, id))
    return table.from_item(item, workflow.record) if item else None


def get(workflow: Workflow, id: str) -> Run:
    return _present(workflow, id, load(workflow, id))


def _present(workflow: Workflow, id: str, run: Run | None) -> Run:
    if run is None or run.deleted:
        raise NotFound(f"'{workflow.name}' has no run '{id}'.")
    return run


def opened(workflow: W, run: Run, actor: str = SYSTEM) -> Change[W, Any]:
    # Clocks differ a little between functions, and a trail must not run backwards.
    return Change(workflow, run, spill.values_of(run), max(now(), run.updated_at), actor)


def update(workflow: W, run: Run, rule: Rule, actor: str = SYSTEM) -> Change[W, Any]:
    """Apply `rule` to `run`, which it changes in place, and save. After a lost race, apply it to the newer record.

    Nothing is written if the rule raises, or changes nothing.
    """
    for attempt in range(_TRIES):
        before = msgspec.json.encode(run)
        change = opened(workflow, run, actor)
        rule(change)
        if msgspec.json.encode(run) == before:
            return change
        try:
            save(change)
            return change
        except Overtaken as race:
            newer = race.winner
        if attempt:
            time.sleep(random.uniform(0, min(0.3, 0.02 * attempt)))
            newer = load(workflow, run.id)
        run = _present(workflow, run.id, newer if newer and newer.nonce == run.nonce else None)
    raise Unavailable(f"Too many requests are changing the run '{run.id}' at once. Try again.")


class Overtaken(Exception):
    """Another write came first. `winner` is what is stored now."""

    def __init__(self, winner: Run | None) -> None:
        self.winner = winner


def save(change: Change[Any, Any]) -> None:
    run: Run = change.run
    previous, stamp = run.stamps[-1] if run.stamps else None, os.urandom(4).hex()
    run.stamps, run.updated_at = [*run.stamps, stamp][-_STAMPS:], change.now
    run.due = driving.next_check(run, change.now)
    spilled = spill.write(change)
    condition: dict[str, Any] = {"ConditionExpression": "attribute_not_exists(pk)"}
    if previous:
        condition = {"ConditionExpression": "stamp = :stamp", "ExpressionAttributeValues": {":stamp": {"S": previous}}}
    try:
        table.call("put_item", Item=table.to_item(run), ReturnValuesOnConditionCheckFailure="ALL_OLD", **condition)
    except ClientError as error:
        if aws.code(error) != "ConditionalCheckFailedException":
            raise
        response: dict[str, Any] = dict(error.response)
        winner = table.from_item(response["Item"], type(run)) if "Item" in response else None
        if winner is None or winner.nonce != run.nonce or winner.deleted:
            if spilled:
                spill.erase(run)
            raise Overtaken(winner) from None
        # The SDK sends a write again when the answer was lost, and the second one then fails its condition.
        if previous and stamp not in winner.stamps:
            if previous not in winner.stamps and response["ResponseMetadata"].get("RetryAttempts"):
                raise Unavailable(f"It is not known whether the change to '{run.id}' was stored.") from None
            raise Overtaken(winner) from None
    telemetry.report(change)
    for call in change.once_saved:
        call()


def remove(run: Run) -> None:
    """Erase a run that has been marked as deleted. The record goes last, so that a crash leaves it due."""
    spill.erase(run)
    try:
        table.call(
            "delete_item",
            Key=table.key(run.workflow, run.id),
            ConditionExpression="stamp = :stamp",
            ExpressionAttributeValues={":stamp": {"S": run.stamps[-1]}},
        )
    except ClientError as error:
        if aws.code(error) != "ConditionalCheckFailedException":
            raise
