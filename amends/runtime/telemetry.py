"""Logs and metrics. A run that goes well emits neither, and never loads Powertools for them."""

import json
import os
import sys
import time
from functools import cache
from typing import TYPE_CHECKING, Any

from amends.core import metrics
from amends.core.change import Change
from amends.core.run import PAUSED

if TYPE_CHECKING:
    from aws_lambda_powertools import Logger

# A throttle or a short outage is over before this many attempts have failed.
UNSENDABLE_AFTER = 5
# The events that are logged, and the metric that counts each.
_METRICS = {
    "STEP_FAILED": metrics.STEP_FAILURES,
    "UNDO_FAILED": metrics.UNDO_FAILURES,
    "CALL_DELAYED": None,
    "EXECUTION_REPLACED": metrics.TAKEOVERS,
    "DRIFT_DETECTED": metrics.DRIFT,
    "REVERT_FAILED": metrics.REVERT_FAILURES,
}


@cache
def logger() -> "Logger":
    from aws_lambda_powertools import Logger

    return Logger(service="amends")


def count(metric: str, value: float = 1) -> None:
    """Emit one sample in CloudWatch's embedded metric format.

    Not through Powertools: a function's own POWERTOOLS_* settings would add a dimension that no alarm watches.
    """
    unit = "Seconds" if metric.endswith("Seconds") else "Count"
    layout = {
        "Namespace": metrics.NAMESPACE,
        "Dimensions": [[metrics.DIMENSION]],
        "Metrics": [{"Name": metric, "Unit": unit}],
    }
    header = {"Timestamp": round(time.time() * 1000), "CloudWatchMetrics": [layout]}
    # One write, so that threads cannot run their lines together.
    sys.stdout.write(json.dumps({"_aws": header, metrics.DIMENSION: os.environ["AMENDS_TABLE"], metric: value}) + "\n")
    sys.stdout.flush()


def report(change: Change[Any, Any]) -> None:
    """Log and count the trouble in a change that has been saved. Its text is already masked."""
    run = change.run
    where = {"workflow": run.workflow, "run_id": run.id}
    for event in run.events[change.first_seq - run.spilled_events :]:
        if event.type in _METRICS:
            logger().warning(event.type, extra=where | {"step": event.step, "details": event.details})
        if metric := _METRICS.get(event.type):
            count(metric)
    if run.status in PAUSED and run.status != change.first_status:
        logger().warning(run.status, extra=where | {"step": run.step, "reason": run.reason})
        count(metrics.PAUSES)
    if (since := getattr(run, "delayed_since", None)) is not None:
        count(metrics.DELAY, round(change.now - since))
    # Each retry writes before it sends, at least hourly, so this repeats for as long as the message is owed.
    if any(message.attempts >= UNSENDABLE_AFTER for message in run.outbox):
        count(metrics.UNSENDABLE)
