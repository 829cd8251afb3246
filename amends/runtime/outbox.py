"""Sends what a run owes: at least once, and without ever failing the run."""

import json
import os
import time
from typing import Any

from amends.core import metrics
from amends.core.errors import NotFound
from amends.core.run import SYSTEM, Message, Run
from amends.core.workflow import Workflow
from amends.runtime import aws, mailer, store, telemetry
from amends.runtime.kinds import AnyChange, kind_of

# A claimed message is left alone for longer than any function that sends it can run.
CLAIM_SECONDS = 60
BUDGET_SECONDS = 10
LONGEST_DELAY = 3600
# About three days. A parent is told, and a kind's own work is done, however long it takes.
MAX_ATTEMPTS = 80
_KEPT_ABANDONED = 20


def flush(workflow: Workflow, run: Run) -> Run:
    claimed: list[Message] = []

    def claim(change: AnyChange) -> None:
        claimed[:] = [message for message in change.run.outbox if message.retry_at <= change.now]
        for message in claimed:
            message.retry_at = change.now + CLAIM_SECONDS

    change = store.update(workflow, run, claim)
    errors: dict[str, str | None] = {}
    stop = time.monotonic() + BUDGET_SECONDS
    for message in claimed:
        if time.monotonic() < stop:
            if errors and message.channel == "mail":
                # A decision or a delete may have come while the last one was sent.
                change = store.opened(workflow, _reread(workflow, run))
            errors[message.key] = _attempt(change, message)

    def settle(change: AnyChange) -> None:
        keys = {message.key for message in claimed}
        for message in [message for message in change.run.outbox if message.key in keys]:
            if message.key not in errors:
                message.retry_at = change.now
            elif error := errors[message.key]:
                _failed(change, message, error)
            else:
                change.run.outbox.remove(message)

    settled: Run = store.update(workflow, change.run, settle).run
    return settled


def _reread(workflow: Workflow, run: Run) -> Run:
    newer = store.get(workflow, run.id)
    if newer.nonce != run.nonce:
        raise NotFound(f"The run '{run.id}' has been deleted.")
    return newer


def _attempt(change: AnyChange, message: Message) -> str | None:
    try:
        _CHANNELS[message.channel](change, message)
    except Exception as error:
        text = change.safe(f"{type(error).__name__}: {error}")
        where = {"workflow": change.run.workflow, "run_id": change.run.id}
        telemetry.logger().warning("A message was not sent.", extra=where | {"key": message.key, "error": text})
        telemetry.count(metrics.SEND_FAILURES)
        return text[:300]
    return None


def _failed(change: AnyChange, message: Message, error: str) -> None:
    run: Run = change.run
    if message.channel == "mail" and not message.attempts and not run.ended:
        change.record("MAIL_FAILED", to=message.to or None, mail=message.template, error=error)
    message.attempts, message.error = message.attempts + 1, error
    message.retry_at = change.now + min(2 ** min(message.attempts, 12), LONGEST_DELAY)
    if message.attempts >= MAX_ATTEMPTS and message.channel in ("mail", "bus"):
        run.outbox.remove(message)
        run.abandoned = [*run.abandoned, message][-_KEPT_ABANDONED:]


def _mail(change: AnyChange, message: Message) -> None:
    if mail := kind_of(change.workflow).compose(change, message):
        mailer.send(mail, f"{change.run.nonce}-{message.key}")


def _bus(change: AnyChange, message: Message) -> None:
    run: Run = change.run
    about = {"id": f"{run.nonce}-{message.key}", "workflow": run.workflow, "kind": change.workflow.kind}
    entry = {
        "EventBusName": os.environ["AMENDS_BUS"],
        "Source": SYSTEM,
        "DetailType": "Run Ended" if message.data["ended"] else "Run Paused",
        "Detail": json.dumps(about | {"run_id": run.id, "deployment": os.environ["AMENDS_TABLE"]} | message.data),
    }
    # PutEvents answers 200 even when it refuses an entry.
    result: dict[str, Any] = aws.client("events").put_events(Entries=[entry])["Entries"][0]
    if result.get("ErrorCode"):
        raise RuntimeError(f"EventBridge refused the event: {result['ErrorCode']}")


def _parent(change: AnyChange, message: Message) -> None:
    from amends.runtime import children

    children.answer(change)


def _kind(change: AnyChange, message: Message) -> None:
    kind_of(change.workflow).deliver(change, message)


_CHANNELS = {"mail": _mail, "bus": _bus, "parent": _parent, "kind": _kind}
