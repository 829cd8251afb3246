"""Measures the conditions that need a person, from the indexes. The work is bounded, however many runs there are."""

from concurrent.futures import ThreadPoolExecutor

import msgspec

from amends.core import metrics
from amends.core.errors import Unavailable
from amends.core.layout import BY_DUE, BY_STATUS, INDEXES, LANES, SHARDS
from amends.core.workflow import Workflow
from amends.runtime import registry, store, table

# For each shard of each workflow's status.
MAX_COUNTED = 250
MAX_READ = 50


def of_runs() -> dict[str, float]:
    found: dict[str, float] = {}
    with ThreadPoolExecutor(16) as pool:
        for name, status in metrics.STATUS_OF.items():
            measure, combine = (_longest_stay, max) if name == metrics.LONGEST_PAUSE else (_count, sum)
            workflows = [workflow for workflow in registry.workflows() if status in workflow.statuses]
            if parts := [pool.submit(measure, w, status, shard) for w in workflows for shard in range(SHARDS)]:
                found[name] = combine([part.result() for part in parts])
    return found


def reconciler_lag() -> float:
    """For how long the most overdue run has been waiting to be checked."""
    now = store.now()
    firsts = [float(item["due"]["N"]) for lane in range(LANES) for item in _first(BY_DUE, str(lane), 1)]
    return round(now - min([now, *firsts]))


def _count(workflow: Workflow, status: str, shard: int) -> float:
    return len(_first(BY_STATUS, f"{workflow.name}#{status}#{shard}", MAX_COUNTED))


def _longest_stay(workflow: Workflow, status: str, shard: int) -> float:
    """The index is in order of birth, and no run pauses before it is born, so the first few runs settle this."""
    earliest = now = store.now()
    for index, item in enumerate(_first(BY_STATUS, f"{workflow.name}#{status}#{shard}", MAX_READ + 1)):
        born, id = table.birth(item)
        if born >= earliest:
            break
        # A run that goes unread counts from its birth: an alarm that comes early beats one that never does.
        since = born if index == MAX_READ else _since(workflow, id, status, born)
        earliest = min(earliest, since or earliest)
    return round(now - earliest)


def _since(workflow: Workflow, id: str, status: str, born: float) -> float | None:
    try:
        run = store.load(workflow, id)
    except (msgspec.DecodeError, Unavailable):
        return born
    return run.status_at if run and run.status == status and not run.deleted else None


def _first(index: str, partition: str, limit: int) -> list[table.Item]:
    items: list[table.Item] = table.call(
        "query",
        IndexName=index,
        KeyConditionExpression="#partition = :partition",
        ExpressionAttributeNames={"#partition": INDEXES[index][0]},
        ExpressionAttributeValues={":partition": {"S": partition}},
        Limit=limit,
    )["Items"]
    return items
