"""Writes live-N.json: runs caught halfway by the code that is checked out. Run it once, at a format's release.

python -m tests.format.record
"""

import base64
import json
from contextlib import suppress
from pathlib import Path

from amends.core.run import FORMAT
from tests.format import flows
from tests.leases.services import refusal
from tests.leases.world import Crash
from tests.support.world import World


def lose_the_answer():
    raise TimeoutError


def snapshot(world):
    state = {
        "now": world.clock.now,
        "items": list(world.table.items.values()),
        "executions": [vars(execution) for execution in world.machines.running],
        "schedules": world.scheduler.schedules,
        "leased": {name: getattr(world.leased, name) for name in ("units", "coming", "ready_at")},
        "mail": world.mail,
        "calls": flows.CALLS,
    }
    return json.loads(json.dumps(state, default=lambda data: base64.b64encode(data).decode()))


def call_in_flight(world):
    taken = []
    flows.AFTER["authorize"] = lambda: taken.append(snapshot(world))
    world.start(flows.order, amount="12.50")
    # Its function is about to be lost, and its execution with it.
    return taken[0] | {"executions": []}


def early_signal(world):
    flows.AFTER["capture"] = flows.refuse
    world.start(flows.prepaid, amount="12.50").act("signal", name="payment", data={"amount": "12.50"})


def awaited_signal(world):
    world.start(flows.prepaid, amount="12.50")


def parent_and_approval(world):
    world.start(flows.reviewed, amount="12.50")


def owed_mail(world):
    def throttle(**_):
        raise refusal("TooManyRequestsException")

    world.services["sesv2"].send_email = throttle
    flows.AFTER["authorize"] = flows.refuse
    world.start(flows.order, amount="12.50").act("cancel", reason="Not wanted.")


def overflow(world):
    flows.AFTER["capture"] = flows.refuse
    run = world.start(flows.prepaid, amount="12.50", note="long " * 499 + "long")
    for number in range(20):
        run.act("fix", request_id=f"fix-{number}")


def past_no_return(world):
    flows.AFTER["capture"] = lose_the_answer
    world.start(flows.order, amount="12.50")
    world.wait(60)


def stuck_undo(world):
    flows.AFTER.update(authorize=flows.refuse, void=lose_the_answer)
    world.start(flows.order, amount="12.50").act("cancel", reason="Not wanted.")
    world.wait(60)


def rewind_past_a_capture(world):
    flows.AFTER["settle"] = flows.refuse
    run = world.start(flows.prepaid, amount="12.50").act("signal", name="payment", data={"amount": "12.50"})
    flows.AFTER["authorize"] = flows.refuse
    run.act("fix", patch={"card": "5500005555555559"}, rewind=True, accept=["capture"])


def open_intent(world):
    update = world.leased.update_table

    def update_and_die(**request):
        update(**request)
        raise Crash

    world.leased.update_table = update_and_die
    with suppress(Crash):
        world.start(flows.capacity, target="writes", value=10, duration_seconds=600)


STORIES = [
    call_in_flight,
    early_signal,
    awaited_signal,
    parent_and_approval,
    owed_mail,
    overflow,
    past_no_return,
    stuck_undo,
    rewind_past_a_capture,
    open_intent,
]

if __name__ == "__main__":
    lines = []
    for story in STORIES:
        flows.CALLS.clear()
        flows.AFTER.clear()
        with World(flows.WORKFLOWS).entered() as world:
            lines.append(f'"{story.__name__}": {json.dumps(story(world) or snapshot(world))}')
    with Path(__file__).with_name(f"live-{FORMAT}.json").open("x") as file:
        file.write("{\n" + ",\n".join(lines) + "\n}\n")
