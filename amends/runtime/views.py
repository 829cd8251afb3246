"""Runs and their trails as clients see them."""

from typing import Any

from amends.core.run import Event, Run, timestamp
from amends.core.workflow import Workflow
from amends.runtime import runs, spill, store
from amends.runtime.kinds import kind_of


def run_view(workflow: Workflow, run: Run) -> dict[str, Any]:
    change, kind = store.opened(workflow, run), kind_of(workflow)
    actions = [name for name in kind.actions if not runs.obstacle_to(change, name)]
    return _facts(workflow, run) | {"input": change.shown_input(), "actions": actions} | kind.view(change)


def brief_view(workflow: Workflow, run: Run, why: str) -> dict[str, Any]:
    """For a list, which must not fail for the sake of one run. It reads none of the run's values."""
    return _facts(workflow, run) | {"input": {}, "actions": [], "unreadable": why}


def _facts(workflow: Workflow, run: Run) -> dict[str, Any]:
    return {
        "workflow": run.workflow,
        "id": run.id,
        "kind": workflow.kind,
        "status": run.status,
        "status_at": timestamp(run.status_at),
        "ended": run.ended,
        "step": run.step,
        "reason": run.reason,
        "execution_arn": run.driver.execution or None,
        "created_at": timestamp(run.created_at),
        "updated_at": timestamp(run.updated_at),
        "unsent": _unsent(run),
    }


def event_views(run: Run, after: int, limit: int) -> list[dict[str, Any]]:
    return [_event_view(run, seq, event) for seq, event in enumerate(spill.events(run, after, limit), after + 1)]


def _event_view(run: Run, seq: int, event: Event) -> dict[str, Any]:
    # Nothing follows RUN_ENDED in a trail, so mail that fails after the end shows on that event.
    unsent = _unsent(run) if event.type == "RUN_ENDED" else []
    return {
        "seq": seq,
        "at": timestamp(event.at),
        "type": event.type,
        "actor": event.actor,
        "step": event.step,
        "details": event.details | ({"unsent": unsent} if unsent else {}),
    }


def _unsent(run: Run) -> list[dict[str, Any]]:
    return [
        {
            "channel": message.channel,
            "key": message.key,
            "to": message.to or None,
            "error": message.error,
            "attempts": message.attempts,
            "retrying": message in run.outbox,
        }
        for message in (*run.outbox, *run.abandoned)
        if message.error
    ]
