"""The steps that a saga is made of."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any, Literal

from amends.core.call import Call
from amends.core.errors import DeclarationError
from amends.core.workflow import Duration, Workflow, check_type, seconds

OnFailure = Literal["pause", "rollback"]
Function = Callable[..., Any]

MAX_BACKOFF = 900


class BaseStep:
    # As a run's record stores it.
    type = "step"
    # The function that has the effect, and whether something must reverse it.
    action: Call | None = None
    undo: Call | None = None
    has_undo = False
    # Whether a step with no undo leaves an effect. None means: if it uses its key.
    lasting: bool | None = None
    # Whether the step ends with news from outside, not when its function returns.
    waits = False
    result_type: Any = Any
    timeout = 30
    retries = 3
    backoff: float = 2
    key_ttl: float = 86400

    def __init__(
        self, name: str, when: Function | None, renamed_from: str | Sequence[str], on_failure: OnFailure
    ) -> None:
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,59}", name):
            raise DeclarationError(f"{name!r} is not a step name. Pass name= with up to 60 letters, digits and _.")
        if on_failure not in ("pause", "rollback"):
            raise DeclarationError(f"Step '{name}' asks for {on_failure!r} when it fails. Use 'pause' or 'rollback'.")
        self.name = name
        self.when = None if when is None else Call(when)
        self.renamed_from = (renamed_from,) if isinstance(renamed_from, str) else tuple(renamed_from)
        self.on_failure = on_failure

    @property
    def takes(self) -> list[str]:
        """The fields and earlier steps that its condition and its function are given."""
        return [name for call in (self.when, self.action) if call for name in call.parameters]

    def delay(self, failures: int) -> float:
        return min(self.backoff * 2.0 ** (failures - 1), max(MAX_BACKOFF, self.backoff))


class Step(BaseStep):
    """Call `function`, and `undo` if the run turns back.

    The undo is registered first, so it also runs when the function failed, or did nothing.
    `timeout`, `retries` and `backoff` (which doubles each time) apply to both functions.

    Without an undo, a function that reads `ctx.key` is taken to leave an effect, which no run repeats or rolls back
    past unless a person accepts that. `lasting` says so outright, either way.
    """

    action: Call

    def __init__(
        self,
        function: Function,
        *,
        undo: Function | None = None,
        lasting: bool | None = None,
        name: str | None = None,
        when: Function | None = None,
        timeout: Duration = BaseStep.timeout,
        retries: int = BaseStep.retries,
        backoff: Duration = BaseStep.backoff,
        on_failure: OnFailure = "pause",
        key_ttl: Duration = BaseStep.key_ttl,
        renamed_from: str | Sequence[str] = (),
    ) -> None:
        self.action = Call(function)
        super().__init__(name or self.action.name, when, renamed_from, on_failure)
        self.undo = None if undo is None else Call(undo)
        self.has_undo = undo is not None
        if lasting not in (None, False, True) or (lasting and undo):
            raise DeclarationError(
                f"Step '{self.name}' has lasting={lasting!r}. Give True or False, and only to a step without an undo."
            )
        self.lasting = lasting
        self.result_type = self.action.returns
        check_type(f"The result of {self.action.name}", self.result_type)
        if not isinstance(retries, int) or not 0 <= retries <= 100:
            raise DeclarationError(f"Step '{self.name}' has retries={retries!r}. Give a whole number from 0 to 100.")
        self.retries = retries
        self.timeout = math.ceil(seconds(f"The timeout of '{self.name}'", timeout, most=900))
        self.backoff = seconds(f"The backoff of '{self.name}'", backoff, least=0, most=86400)
        self.key_ttl = seconds(f"The key_ttl of '{self.name}'", key_ttl, least=self.timeout + 1)


class WaitForSignal(BaseStep):
    """Wait until a client sends the signal `name`. Its data, read as the type `data`, is the step's result."""

    type = "signal"
    waits = True

    def __init__(
        self,
        name: str,
        *,
        timeout: Duration,
        data: Any = Any,
        on_timeout: OnFailure = "rollback",
        when: Function | None = None,
        renamed_from: str | Sequence[str] = (),
    ) -> None:
        super().__init__(name, when, renamed_from, on_timeout)
        check_type(f"The data of the signal '{name}'", data)
        self.result_type = data
        self.patience = seconds(f"The timeout of '{name}'", timeout)


class AskApproval(BaseStep):
    """Start `approval` with the input that `request` returns, and go on only if it is approved.

    Any other ending rolls the saga back. Turning back withdraws a request that is still open.
    """

    action: Call
    has_undo = True
    waits = True

    def __init__(
        self,
        approval: Workflow,
        *,
        request: Function,
        name: str | None = None,
        when: Function | None = None,
        renamed_from: str | Sequence[str] = (),
    ) -> None:
        if getattr(approval, "kind", None) != "approval":
            raise DeclarationError(f"AskApproval was given {approval!r}. Pass an Approval.")
        super().__init__(name or approval.name.replace("-", "_"), when, renamed_from, "pause")
        self.approval = approval
        self.type = f"approval {approval.name}"
        self.action = Call(request)


class PointOfNoReturn:
    """Stands between two steps. Once a run has passed it, a cancel is refused and failures only pause."""
