"""The entry point of a custom target's read and write functions."""

import os
from decimal import Decimal
from typing import Any

from amends.core.call import finished
from amends.core.errors import Refusal, Unfinished
from amends.core.lease.declaration import Capacity
from amends.core.lease.targets import CustomTarget
from amends.runtime import registry
from amends.runtime.handlers import warm_up

warm_up()


def handler(event: dict[str, Any], context: object) -> dict[str, Any]:
    (workflow,) = registry.workflows()
    assert isinstance(workflow, Capacity)
    target = workflow.targets[os.environ["AMENDS_TARGET"]]
    assert isinstance(target, CustomTarget)
    try:
        if "write" in event:
            finished(target.write(event["write"]), target.write.__name__)
            return {}
        value: object = finished(target.read(), target.read.__name__)
    except (Refusal, Unfinished) as refusal:
        return {"refused": str(refusal) or type(refusal).__name__}
    if value is None:
        return {"value": None}
    # boto3 gives a number from DynamoDB as a Decimal.
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool) and value % 1 == 0:
        return {"value": int(value)}
    return {"refused": f"{target.read.__name__} returned a {type(value).__name__} that is not a whole number or None."}
