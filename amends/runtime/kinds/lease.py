"""Capacity leases, as the shared machinery sees them."""

import json
import os
from typing import TYPE_CHECKING, Any

from amends.core.errors import Conflict
from amends.core.lease import actions, alarms, flow, mails
from amends.core.lease.declaration import Capacity, Lease
from amends.core.lease.flow import LeaseChange
from amends.core.lease.record import LeaseRun
from amends.core.mail import Mail
from amends.core.run import Message, timestamp
from amends.runtime.kinds import Kind

if TYPE_CHECKING:
    from amends.runtime.turn import Turn


class LeaseKind(Kind):
    actions = actions.ACTIONS

    def read_input(self, workflow: Capacity, sent: Any, *, native: bool = False) -> Lease:
        unbound = json.loads(os.environ.get("AMENDS_UNBOUND", "{}")).get(workflow.name, ())
        return workflow.accept(super().read_input(workflow, sent, native=native), unbound)

    def begin(self, change: LeaseChange, accepted: Lease) -> None:
        flow.begin(change, accepted)

    def advance(self, change: LeaseChange) -> None:
        flow.advance(change)

    def rang(self, change: LeaseChange, alarm: int) -> None:
        alarms.rang(change.run, alarm, change.now)

    def work(self, turn: "Turn") -> None:
        # Only the driver calls targets, so the API does not load them.
        from amends.runtime.leases.work import work

        work(turn)

    def may_sleep(self, change: LeaseChange) -> bool:
        return flow.may_sleep(change)

    def watch(self, workflow: Capacity, run: LeaseRun) -> bool:
        from amends.runtime.leases import watch

        return watch.ask(workflow, run)

    def check_delete(self, change: LeaseChange) -> None:
        if not change.run.ended:
            raise Conflict(f"The lease is {change.run.status}. Not even force deletes a live lease: release it first.")

    def compose(self, change: LeaseChange, message: Message) -> Mail | None:
        return mails.compose(change, message)

    def view(self, change: LeaseChange) -> dict[str, Any]:
        run = change.run
        target = change.workflow.targets.get(run.target)
        settings = {"baseline": run.baseline, "current": run.current}
        return {
            "target": run.target,
            "value": run.value,
            "unit": target and target.unit,
            "expires_at": timestamp(run.expires_at),
            "error": run.error,
        } | {name: seen and {"value": seen.value, "mode": seen.mode or None} for name, seen in settings.items()}


KIND = LeaseKind()
