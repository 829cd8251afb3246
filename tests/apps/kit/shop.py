"""A small shop whose input says which mistake its author has made. Its vendor is a folder of files."""

import os
import uuid
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from amends import (
    Approval,
    AskApproval,
    Capacity,
    Context,
    CustomTarget,
    Level,
    PointOfNoReturn,
    Saga,
    Step,
    WaitForSignal,
)


@dataclass
class Order:
    mistake: str = ""


def _entry(ctx, name):
    folder = Path(os.environ["VENDOR"], ctx.run_id)
    folder.mkdir(exist_ok=True)
    return folder / name


def charge(mistake: str, ctx: Context) -> str:
    key = {"ignores its key": uuid.uuid4(), "takes the run's id for its key": ctx.run_id}.get(mistake, ctx.key)
    receipt = f"charge-{key}"
    _entry(ctx, receipt).touch()
    _entry(ctx, f"receipt-{ctx.key}").write_text(receipt)
    return receipt


def refund(mistake: str, ctx: Context) -> None:
    if mistake == "needs the result":
        if ctx.result:
            _entry(ctx, f"refund-{ctx.result}").touch()
    elif mistake == "crashes without the result":
        _entry(ctx, f"refund-{ctx.result.lower()}").touch()
    elif _entry(ctx, f"receipt-{ctx.step_key}").exists():
        _entry(ctx, f"refund-{uuid.uuid4() if mistake == 'not idempotent' else ctx.key}").touch()


def ship(ctx: Context) -> None:
    _entry(ctx, f"parcel-{ctx.key}").touch()


def ask(ctx: Context) -> dict:
    return {"title": ctx.run_id, "submitter": "ana@example.com"}


def count_tills() -> int | None:
    return None if Path(os.environ["VENDOR"], "busy").exists() else int(Path(os.environ["VENDOR"], "tills").read_text())


def open_tills(count: int) -> None:
    Path(os.environ["VENDOR"], "tills").write_text(str(count))


review = Approval("review", input=Order, levels=[Level(["ben@example.com"])], sla=timedelta(days=7), max_reminders=1)
reviewed = Saga("reviewed", input=Order, steps=[Step(charge, undo=refund), AskApproval(review, request=ask)])
rush = Capacity("rush", targets=[CustomTarget("tills", read=count_tills, write=open_tills, ceiling=9)], mail=True)
order = Saga("order", input=Order, steps=[Step(charge, undo=refund, retries=1, backoff=600)])
checkout = Saga(
    "checkout",
    input=Order,
    steps=[
        Step(charge, undo=refund),
        WaitForSignal("packed", timeout=timedelta(days=7)),
        PointOfNoReturn(),
        Step(ship),
    ],
)
