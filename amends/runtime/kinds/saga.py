"""Sagas, as the shared machinery sees them."""

import json
from typing import Any

from amends.core.errors import AmendsError
from amends.core.log_masking import masked_logs
from amends.core.mail import Mail
from amends.core.protocol import NOT_INVOKED, Previous, Reroute
from amends.core.run import Message, timestamp
from amends.core.saga import actions, arguments, effects, flow, tasks
from amends.core.saga.arguments import SagaChange
from amends.core.saga.failure import Failure, failure_of
from amends.core.saga.record import StepRecord
from amends.core.saga.steps import AskApproval
from amends.runtime.kinds import Kind

_DEPLOY_PAUSE = 3


class SagaKind(Kind):
    actions = actions.ACTIONS

    def begin(self, change: SagaChange, accepted: Any) -> None:
        flow.begin(change)

    def advance(self, change: SagaChange) -> None:
        flow.advance(change)

    def dispatch(self, change: SagaChange) -> int:
        return tasks.dispatch(change)

    def is_blocked_by_age(self, change: SagaChange) -> bool:
        return flow.next_task(change) is not None

    def caught(self, change: SagaChange, previous: Previous) -> None:
        name = str(previous.error.get("Error") or "Lambda.Unknown")
        if name == Reroute.__name__:
            # The function declined to call the step, because a deploy is halfway. That is no failed attempt.
            change.run.driver.task = None
            change.set_timer("retry", _DEPLOY_PAUSE)
            return
        message = f"{name}: {_message(str(previous.error.get('Cause') or ''))}".removesuffix(": ")
        if name in NOT_INVOKED:
            tasks.delayed(change, message)
        else:
            tasks.failed(change, Failure("unseen", message))

    def abandon(self, change: SagaChange) -> None:
        tasks.abandon(change)

    def halt(self, change: SagaChange, reason: str, *, unless_asked: bool) -> None:
        tasks.halt(change, reason, unless_asked=unless_asked)

    def view(self, change: SagaChange) -> dict[str, Any]:
        run = change.run
        return {
            "steps": [_step_view(change, step) for step in run.steps],
            "point_of_no_return": run.floor,
            "defaulted": sorted(change.fields().keys() - change.values.read(run.input).keys()),
            "left_in_place": [{"step": each.step, "certain": each.certain} for each in run.left],
            "delayed_since": None if run.delayed_since is None else timestamp(run.delayed_since),
        }

    def compose(self, change: SagaChange, message: Message) -> Mail | None:
        function = change.workflow.mail.get(message.template)
        if function is None:
            return None
        closely = arguments.mask_for_errors(change, function.parameters)
        try:
            with masked_logs(closely):
                mail = arguments.call(change, function)
        except Exception as error:
            raise AmendsError(failure_of(error).masked(closely).message) from None
        if mail is None:
            return None
        if not isinstance(mail, Mail):
            raise TypeError(f"The mail function returned {type(mail).__name__}. Return a Mail or None.")
        mask = arguments.masker_for_mail(change, function).text
        return Mail(mail.to, mask(mail.subject), mask(mail.text), mail.html and mask(mail.html))


def _message(cause: str) -> str:
    """Lambda's own errors come as JSON, and Step Functions' as plain text."""
    try:
        return str(json.loads(cause)["errorMessage"])
    except (ValueError, TypeError, KeyError):
        return cause


def _step_view(change: SagaChange, step: StepRecord) -> dict[str, Any]:
    declared = change.workflow.step_for(change.run, step)
    asked = isinstance(declared, AskApproval) and step.key
    return ({"approval": change.run.child_id(step)} if asked else {}) | {
        "name": step.name,
        "state": step.state,
        "result": arguments.shown_result(change, step),
        "code": step.code,
        "hint": step.hint,
        "has_undo": declared.has_undo if declared else step.has_undo,
        # Whether it had an undo when it was reached, which a later deploy does not change.
        "undo_registered": step.has_undo,
        "unsure": step.unsure,
        "lasting": effects.is_lasting(change, step),
    }


KIND = SagaKind()
