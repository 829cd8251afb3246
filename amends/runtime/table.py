"""How runs, and what spills out of them, lie in DynamoDB.

All of a run's items share the partition `workflow#id`. The record has the sort key `run`; the others
begin with the run's nonce, so a later run with the same id never meets them.
"""

import os
import zlib
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec

from amends.core.errors import Unavailable
from amends.core.layout import LANES, SHARDS
from amends.core.run import FORMAT, Run
from amends.runtime import aws

R = TypeVar("R", bound=Run)
Item = dict[str, Any]


def call(operation: str, **request: Any) -> Item:
    response: Item = getattr(aws.client("dynamodb"), operation)(TableName=name(), **request)
    return response


def name() -> str:
    return os.environ["AMENDS_TABLE"]


def get(key: Item) -> Item | None:
    return call("get_item", Key=key, ConsistentRead=True).get("Item")


def query(**request: Any) -> Iterator[Item]:
    for page in aws.client("dynamodb").get_paginator("query").paginate(TableName=name(), **request):
        yield from page["Items"]


def key(workflow: str, id: str, part: str = "run") -> Item:
    return {"pk": {"S": f"{workflow}#{id}"}, "sk": {"S": part}}


def part_key(run: Run, part: str) -> Item:
    return key(run.workflow, run.id, f"{run.nonce}#{part}")


def pack(data: bytes, format: int = 1) -> Item:
    # Writes are billed by the kilobyte, and a record's JSON shrinks to about half.
    return {"format": {"N": str(format)}, "doc": {"B": zlib.compress(data)}}


def unpack(item: Item) -> bytes:
    if int(item["format"]["N"]) > FORMAT:
        raise Unavailable("This run was stored by a newer version of Amends. Deploy that version or a later one.")
    return zlib.decompress(item["doc"]["B"])


def born(run: Run) -> str:
    return f"{round(run.created_at * 1000):013d}#{run.id}"


def birth(item: Item) -> tuple[float, str]:
    """The time and the id that `born` has put in an item."""
    milliseconds, _, id = item["born"]["S"].partition("#")
    return int(milliseconds) / 1000, id


def to_item(run: Run) -> Item:
    shard = int(run.nonce, 16) % SHARDS
    item = key(run.workflow, run.id) | pack(msgspec.json.encode(run), run.format) | {"stamp": {"S": run.stamps[-1]}}
    if not run.deleted:
        item["born"] = {"S": born(run)}
        item["list"] = {"S": f"{run.workflow}#{shard}"}
        item["state"] = {"S": f"{run.workflow}#{run.status}#{shard}"}
    if run.due is not None:
        item |= due_at(run, run.due)
    return item


def due_at(run: Run, at: int) -> Item:
    """The attributes that put an item in the due index."""
    return {"lane": {"S": str(int(run.nonce, 16) % LANES)}, "due": {"N": str(at)}}


def from_item(item: Item, record: type[R]) -> R:
    run = msgspec.json.decode(unpack(item), type=record)
    # The reconciler postpones a run that it cannot read by changing this attribute alone.
    run.due = int(item["due"]["N"]) if "due" in item else None
    return run
