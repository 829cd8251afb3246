"""Steps and undos that write down every call, and then do what the run's input tells them to.

`faults` maps a function, such as `b` or `undo_b`, to one behaviour for each call; later calls go well.
"""

import logging
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import cache

import boto3

from amends import Context, NeedsFix, RollbackRequired, Sensitive

# As logging libraries with their own sinks do.
KEPT_STREAM = sys.stderr


class OutOfStock(NeedsFix):
    def __init__(self):
        Exception.__init__(self, "None left.")


class Fraud(RollbackRequired):
    pass


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError


@dataclass
class Receipt:
    reference: str
    card: Sensitive[str] | None = None
    padding: str = ""


@cache
def table():
    return boto3.resource("dynamodb").Table(os.environ["CALLS"])


def note(ctx, function, mark, **more):
    table().put_item(Item={"run": ctx.run_id, "at": time.time_ns(), "function": function, "mark": mark, **more})


def act(function, faults, ctx, secret="", **saw):
    earlier = table().query(
        KeyConditionExpression="#run = :run",
        ExpressionAttributeNames={"#run": "run"},
        ExpressionAttributeValues={":run": ctx.run_id},
    )["Items"]
    count = sum((item["function"], item["mark"]) == (function, "start") for item in earlier)
    note(ctx, function, "start", key=ctx.key, step_key=ctx.step_key, **saw)
    behaviour = [*faults.get(function, [])[count:], "ok"][0]
    if behaviour.startswith("gate"):
        # Stays in flight until the test opens the gate.
        while "Item" not in table().get_item(Key={"run": f"{ctx.run_id} {function}", "at": 0}):
            time.sleep(0.1)
        behaviour = behaviour.removeprefix("gate").strip() or "ok"
    if behaviour == "leak":
        print("printed", secret)
        logging.getLogger("lab").error("logged %s", secret)
        print("kept", secret, file=KEPT_STREAM, flush=True)
        sys.stdout.writelines(["lines ", secret, "\n"])
        subprocess.run(["echo", "child", secret], check=True)
        raise ValueError(f"raised {secret!r}")
    if behaviour == "hang":
        time.sleep(60)
    if behaviour == "crash":
        os._exit(1)
    if behaviour in ERRORS:
        raise ERRORS[behaviour]()
    note(ctx, function, "end")
    return RESULTS.get(behaviour, lambda: Receipt(f"{function}-ok"))()


ERRORS = {
    "fix": lambda: NeedsFix("Wrong.", code="WRONG"),
    "rollback": lambda: RollbackRequired("No."),
    "error": lambda: ConnectionError("Down."),
    "sub_fix": OutOfStock,
    "sub_rollback": lambda: Fraud("Stolen."),
    "empty": lambda: NeedsFix(),
    "huge": lambda: NeedsFix("é\ud800" * 500_000),
    "huge_error": lambda: ValueError("x" * 7_000_000),
    "unprintable": Unprintable,
    "exit": SystemExit,
}
RESULTS = {
    "large": lambda: Receipt("large", padding=os.urandom(100_000).hex()),
    "too_large": lambda: Receipt("too large", padding="x" * 7_000_000),
    "not_json": object,
    "nan": lambda: {"amount": float("nan")},
    "card": lambda: Receipt("paid with 4111-1111-1111-1111", card="4111111111111111"),
}

Faults = dict[str, list[str]]


def a(faults: Faults, secret: str, ctx: Context) -> Receipt:
    return act("a", faults, ctx, secret)


def b(faults: Faults, colour: str, a: Receipt, ctx: Context) -> Receipt:
    return act("b", faults, ctx, colour=colour, padding=len(a.padding), card=a.card)


def c(faults: Faults, ctx: Context) -> Receipt:
    return act("c", faults, ctx)


def undo_a(faults: Faults, ctx: Context) -> None:
    act("undo_a", faults, ctx, result=ctx.result and ctx.result.reference)


def undo_b(faults: Faults, colour: str, ctx: Context) -> None:
    act("undo_b", faults, ctx, colour=colour, result=ctx.result and ctx.result.reference)


def undo_c(faults: Faults, ctx: Context) -> None:
    act("undo_c", faults, ctx)
