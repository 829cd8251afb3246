"""Wraps every step and undo: check the record, call the user's function, and record how it ended.

The user's exceptions stop here. Their text could put a secret in the execution's history, and Step Functions
would not know a subclass for its base.
"""

import traceback
from contextlib import ExitStack
from typing import Any

from amends.core import driving
from amends.core.context import Usage
from amends.core.errors import Refusal
from amends.core.log_masking import masked_descriptor, masked_logs
from amends.core.protocol import FINISH, SETTLE, Invocation, Reroute, Rollback
from amends.core.saga import arguments, tasks
from amends.core.saga.arguments import SagaChange
from amends.core.saga.failure import Failure, failure_of
from amends.core.saga.steps import AskApproval
from amends.runtime import telemetry
from amends.runtime.secrets import SECRETS
from amends.runtime.turn import Stale, Turn


def perform(invocation: Invocation) -> dict[str, Any]:
    try:
        run = _perform(Turn(invocation)).run
    except Stale:
        raise Reroute from None
    if run.ended:
        if invocation.next == FINISH or (invocation.next is None and not run.outbox):
            return {}
    elif run.driver.task:
        if run.driver.task == invocation.next:
            return {}
        if run.driver.task == invocation.back:
            raise Rollback
    if invocation.next == SETTLE:
        return {}
    raise Reroute


def _perform(turn: Turn) -> SagaChange:
    me = turn.invocation

    def is_mine(change: SagaChange) -> bool:
        return change.run.driver.task == me.state and me.at.timestamp() > change.run.driver.attempt

    def go_on(change: SagaChange) -> None:
        change.run.driver.attempt = me.at.timestamp()
        driving.moved(change.run, change.now, tasks.dispatch(change))

    def check(change: SagaChange) -> None:
        if turn.is_outdated or not is_mine(change):
            raise Stale
        if tasks.is_called_off(change):
            change.run.driver.task = None
            go_on(change)
        else:
            tasks.calling(change)

    change = turn.update(check)
    if not is_mine(change):
        return change
    usage = Usage()
    outcome = _call(change, usage)

    def record(change: SagaChange) -> None:
        if not is_mine(change):
            raise Stale
        if isinstance(outcome, Failure):
            tasks.failed(change, outcome, used_key=usage.used_key)
        else:
            tasks.returned(change, outcome, used_key=usage.used_key)
        go_on(change)

    return turn.update(record)


def _call(change: SagaChange, usage: Usage) -> Any:
    """The function's result, or a Failure."""
    step = change.run.steps[change.run.at]
    undo = change.workflow.steps[step.name].undo if change.run.undo_to is not None else None
    given = [*arguments.reads(change, step), step.name, *(undo.parameters if undo else ())]
    mask_values = arguments.mask_for_errors(change, given, step)

    def mask(text: str) -> str:
        return mask_values(SECRETS.mask(text))

    try:
        with ExitStack() as masking:
            if SECRETS or change.may_hold_secrets:
                for descriptor in (1, 2):
                    masking.enter_context(masked_descriptor(descriptor, mask))
            masking.enter_context(masked_logs(mask))
            return _invoke(change, usage)
    except BaseException as error:
        # A secret may have been rotated, or be corrected before the next attempt.
        SECRETS.expire()
        if not isinstance(error, Refusal):
            trace = mask("".join(traceback.format_exception(error)))
            where = {"workflow": change.run.workflow, "run_id": change.run.id}
            telemetry.logger().error(change.run.driver.task, extra=where | {"traceback": trace[:8000]})
        # Only this function knows all that it was given, so its secrets go before the failure is stored.
        return failure_of(error).masked(mask)


def _invoke(change: SagaChange, usage: Usage) -> Any:
    step = change.run.steps[change.run.at]
    declared, undoing = change.workflow.steps[step.name], change.run.undo_to is not None
    if isinstance(declared, AskApproval):
        from amends.runtime import children

        if undoing:
            return children.withdraw(change, step, declared)
        return children.ask(change, step, declared, arguments.call(change, declared.action, step))
    function = declared.undo if undoing else declared.action
    assert function
    return (arguments.call_undo if undoing else arguments.call)(change, function, step, usage, SECRETS)
