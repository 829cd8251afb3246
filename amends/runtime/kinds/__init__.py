"""What each kind of workflow adds to the shared store, wait, outbox and API."""

from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar

from amends.core.actions import Action
from amends.core.change import Change
from amends.core.conversion import capture
from amends.core.encoding import Tree
from amends.core.mail import Mail
from amends.core.protocol import Previous
from amends.core.reading import read
from amends.core.run import Message
from amends.core.workflow import Workflow

if TYPE_CHECKING:
    from amends.runtime.turn import Turn

AnyChange = Change[Any, Any]


class Kind:
    """A method that takes a change may be run again after a lost race."""

    actions: ClassVar[Mapping[str, Action]]
    max_body_bytes: ClassVar[int] = 1024 * 1024
    # Whether runs keep files outside the table, which makes `begin` costly, and `upload` possible.
    has_documents: ClassVar[bool] = False

    def read_input(self, workflow: Any, sent: Any, *, native: bool = False) -> Any:
        """Validate a start's input. `native` input is from a function of the user's, and has never been JSON."""
        return read(workflow.input, sent, where="input", native=native)

    def stored_input(self, accepted: Any) -> Tree:
        return capture(accepted)

    def begin(self, change: AnyChange, accepted: Any) -> None:
        raise NotImplementedError

    def advance(self, change: AnyChange) -> None:
        """Act on the timers that are due and the requests that are stored. Runs around every action too."""
        raise NotImplementedError

    def view(self, change: AnyChange) -> dict[str, Any]:
        """The kind's own fields in a reply."""
        raise NotImplementedError

    def compose(self, change: AnyChange, message: Message) -> Mail | None:
        """Write a mail of the outbox as it is about to be sent, masked. None drops it."""
        raise NotImplementedError

    def deliver(self, change: AnyChange, message: Message) -> None:
        """Do what a message on the channel "kind" stands for. It is tried until it succeeds."""
        raise NotImplementedError

    def upload(self, workflow: Any) -> dict[str, Any]:
        """Where a client may put a large document."""
        raise NotImplementedError

    def work(self, turn: "Turn") -> None:
        """Call whatever the run needs called, in the driver's own function."""

    def caught(self, change: AnyChange, previous: Previous) -> None:
        """The state machine caught an error from the function that the driver was cleared to call."""

    def dispatch(self, change: AnyChange) -> int:
        """Advance, and set `driver.task` if a state other than the wait is next. Returns that task's timeout."""
        self.advance(change)
        return 0

    def is_blocked_by_age(self, change: AnyChange) -> bool:
        """Whether there is a task to call that only this execution's limits hold back."""
        return False

    def may_sleep(self, change: AnyChange) -> bool:
        """Whether the execution may end although the run is live, because a schedule will start another."""
        return False

    def watch(self, workflow: Any, run: Any) -> bool:
        """A sleeping run's timer is due. Returns whether that has been seen to without an execution."""
        return False

    def rang(self, change: AnyChange, alarm: int) -> None:
        """One of the run's schedules has fired, on time or not, and perhaps not for the first time."""

    def abandon(self, change: AnyChange) -> None:
        """The driver is being replaced, and may have a call in flight."""

    def halt(self, change: AnyChange, reason: str, *, unless_asked: bool) -> None:
        """A person stopped the execution, or it keeps dying. By default the run goes on regardless."""

    def check_delete(self, change: AnyChange) -> None:
        """Raise Conflict if the run must not be deleted, even by force."""

    def erase(self, change: AnyChange) -> None:
        """Erase what a deleted run keeps outside the table."""


def kind_of(workflow: Workflow) -> Kind:
    kind: Kind = import_module(f"{__name__}.{workflow.kind}").KIND
    return kind
