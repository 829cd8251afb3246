"""The README's saga."""

from dataclasses import dataclass
from decimal import Decimal
from unittest.mock import Mock

from amends import Context, Money, PointOfNoReturn, Saga, Step, Text

vendors = Mock()
warehouse, bank, courier = vendors.warehouse, vendors.bank, vendors.courier


# fmt: off
@dataclass
class Order:
    sku: Text
    amount: Money

def reserve(sku: str, ctx: Context): warehouse.reserve(sku, key=ctx.key)
def release(ctx: Context): warehouse.release(ctx.step_key)
def charge(amount: Decimal, ctx: Context): bank.charge(amount, key=ctx.key)
def refund(ctx: Context): bank.refund(ctx.step_key, key=ctx.key)
def ship(sku: str, ctx: Context): courier.ship(sku, key=ctx.key)

order = Saga("order", input=Order, steps=[
    Step(reserve, undo=release),
    Step(charge, undo=refund),
    PointOfNoReturn(),
    Step(ship),
])
