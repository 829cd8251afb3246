import tempfile
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from amends import Context, Money, NeedsFix, RollbackRequired, Saga, Sensitive, Step, WaitForSignal


@dataclass
class Parcel:
    weight: int = 1


def ship(ctx: Context) -> None:
    marker = Path(tempfile.gettempdir(), ctx.key)
    if not marker.exists():
        marker.touch()
        raise NeedsFix("The carrier is down.")


parcel = Saga("parcel", input=Parcel, steps=[Step(ship), WaitForSignal("delivered", timeout=3600)])


@dataclass
class Pickup:
    code: Sensitive[str] | None = None


def reserve(code: str | None) -> None:
    pass


def open_door(code: str | None) -> None:
    if code is not None:
        raise NeedsFix("This locker takes no code.")


locker = Saga("locker", input=Pickup, steps=[Step(reserve), Step(open_door)])


@dataclass
class Gift:
    amount: Money

    recalled: bool = False


def pay(amount: Decimal) -> None:
    pass


def pay_back(amount: Decimal, ctx: Context) -> None:
    if amount == 13:
        raise TimeoutError(f"No answer for {ctx.key[-4:]}.")


def post(ctx: Context) -> str:
    return ctx.key


def thank(recalled: bool) -> None:
    raise RollbackRequired("The gift was recalled.") if recalled else NeedsFix("There is no address for the card.")


gift = Saga("gift", input=Gift, steps=[Step(pay, undo=pay_back, retries=0), Step(post), Step(thank)])
