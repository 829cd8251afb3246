"""A call of a step or an undo, from the clearance to make it to its outcome."""

from typing import Any

from amends.core import driving
from amends.core.building import Misfit, build
from amends.core.conversion import capture, interpret
from amends.core.encoding import Tree
from amends.core.errors import TooLarge
from amends.core.run import PAUSED
from amends.core.saga import effects, flow
from amends.core.saga.arguments import SagaChange
from amends.core.saga.failure import Failure
from amends.core.saga.record import StepRecord
from amends.core.saga.steps import BaseStep
from amends.core.shapes import shape_of
from amends.core.values import Value, size

# With the input, this keeps a run's reply within what Lambda can return.
MAX_RESULTS_BYTES = 3 * 1024 * 1024
_NOT_CALLED = ("MISSING_FIELD", "BAD_ARGUMENT")
_SHORTEST_DELAY, _LONGEST_DELAY = 2, 300


def dispatch(change: SagaChange) -> int:
    """Advance, and clear the driver to call the next function. Returns its timeout, or 0 if there is none."""
    run = change.run
    flow.advance(change)
    if run.driver.task:
        return run.driver.timeout
    found = flow.next_task(change)
    if not found or driving.is_worn_out(run, change.now, found[1].timeout):
        return 0
    run.driver.task, run.driver.timeout = found[0], found[1].timeout
    if run.undo_to is None:
        # A deploy may have given the step more to read, or an undo, since it was registered.
        flow.note_reads(_step(change), found[1])
        _step(change).has_undo |= found[1].has_undo
    return found[1].timeout


def is_called_off(change: SagaChange) -> bool:
    """Whether the function must not be called after all, for what has happened since it was cleared."""
    run, step, timers = change.run, _step(change), change.run.timers
    is_expired = timers.get("key", 0) <= change.now
    if not change.workflow.step_for(run, step):
        return True
    if run.undo_to is not None:
        # A cancel never calls off an undo.
        return is_expired and bool(step.undo_unsure)
    is_cancelled = bool(run.cancel) or timers.get("deadline", float("inf")) <= change.now
    return is_cancelled or (is_expired and step.unsure and (step.has_undo or effects.is_lasting(change, step)))


def calling(change: SagaChange) -> None:
    """The function is about to be called. Usually this changes nothing, and so costs no write."""
    run = change.run
    run.delayed_since = None
    # The undo must get what this call gets, and a later deploy may change the default of a field that is not stored.
    if run.undo_to is None and change.values.loaded(run.input, change.workflow.input).has_defaults:
        change.replace_input(change.fields())


def _was_called(change: SagaChange) -> None:
    """The undo gets the input of the latest call, not that of an earlier attempt."""
    if change.run.undo_to is None and _step(change).used:
        with change.keeping_secrets():
            _step(change).used = None


def returned(change: SagaChange, result: Any, *, used_key: bool) -> None:
    run, step, declared = change.run, _step(change), _declared(change)
    _was_called(change)
    if run.undo_to is not None:
        step.state, run.undo_failures = "undone", 0
        run.timers.pop("key", None)
        change.record("UNDO_COMPLETED", step.name)
    elif declared.waits:
        flow.wait(change, step, declared)
    else:
        try:
            kept = _keep_result(change, step, declared, result)
        except TooLarge as error:
            failed(change, Failure("fatal", str(error), code="RESULT_TOO_LARGE"), used_key=used_key)
        except (TypeError, ValueError) as error:
            failure = Failure("fatal", f"The step's result is not JSON: {error}", code="RESULT_NOT_JSON")
            failed(change, failure, used_key=used_key)
        else:
            effects.note_call(change, step, used_key=used_key, in_doubt=False)
            flow.complete(change, step, kept)
            change.forget_masks()
    run.driver.task, run.takeovers = None, 0


def _keep_result(change: SagaChange, step: StepRecord, declared: BaseStep, result: Any) -> Value | None:
    if result is None:
        return None
    shape = shape_of(declared.result_type)
    tree = interpret(capture(result), shape, "new")
    kept = keep(change, tree, "The step's result")
    if declared.undo and declared.undo.contexts and declared.result_type is not Any:
        try:
            build(tree, shape, for_undo=True)
        except Misfit:
            step.misfit = True
    return kept


def keep(change: SagaChange, tree: Tree, what: str) -> Value:
    value, run = change.values.keep(tree, what), change.run
    held = [value, *(step.result for step in run.steps), *(news.data for news in run.signals.values())]
    if sum(map(size, held)) > MAX_RESULTS_BYTES:
        raise TooLarge(f"{what} is too large: a run's results may hold {MAX_RESULTS_BYTES:,} bytes of JSON in all.")
    return value


def failed(change: SagaChange, failure: Failure, *, used_key: bool | None = None) -> None:
    run, step, declared = change.run, _step(change), _declared(change)
    undoing = run.undo_to is not None
    effects.stamp_type(change, step)
    if failure.kind == "unseen":
        abandon(change)
    elif failure.code not in _NOT_CALLED:
        _was_called(change)
    if failure.kind in ("error", "fatal"):
        effects.note_call(change, step, used_key=used_key, in_doubt=True)
    run.driver.task, run.takeovers, run.delayed_since = None, 0, None
    failures = (run.undo_failures if undoing else run.failures) + 1
    if failure.kind in ("error", "unseen") and failures <= declared.retries:
        flow.note_failure(change, step, failure, failures, "retry")
        run.failures, run.undo_failures = (run.failures, failures) if undoing else (failures, 0)
        change.set_timer("retry", declared.delay(failures))
    elif undoing:
        step.state = "stuck"
        flow.pause(change, flow.note_failure(change, step, failure, failures, "pause"))
    else:
        flow.fail(change, step, failure, failure.kind if failure.is_definite else declared.on_failure)


def delayed(change: SagaChange, error: str) -> None:
    """Lambda has refused to invoke the function. That is no attempt, so it is tried for as long as it takes."""
    run = change.run
    if run.delayed_since is None:
        run.delayed_since = change.now
        change.record("CALL_DELAYED", run.step, error=change.safe(error))
    run.driver.task, run.takeovers = None, 0
    # From a quarter to a half of the time so far, so that runs which were throttled together do not return together.
    share = 0.25 + int(run.nonce[-2:], 36) % 16 / 64
    change.set_timer("retry", min(_SHORTEST_DELAY + (change.now - run.delayed_since) * share, _LONGEST_DELAY))


def abandon(change: SagaChange) -> None:
    """Nobody will see how the call in flight ends. Call nothing more until it cannot be running."""
    run = change.run
    if run.driver.task and run.delayed_since is None:
        change.set_timer("quiet", max(run.driver.timeout, _declared(change).timeout))
        _was_called(change)
        effects.stamp_type(change, _step(change))
        effects.note_call(change, _step(change), used_key=None, in_doubt=True)
    run.driver.task = None


def halt(change: SagaChange, reason: str, *, unless_asked: bool) -> None:
    """Pause a run whose execution is gone. With `unless_asked`, a request that it never saw goes ahead instead."""
    run = change.run
    asked = run.driver.woken or (run.cancel and not run.ending)
    if not run.ended and run.status not in PAUSED and not (unless_asked and asked):
        change.record("RUN_PAUSED", run.step, reason=reason)
        flow.pause(change, reason)


def _step(change: SagaChange) -> StepRecord:
    return change.run.steps[change.run.at]


def _declared(change: SagaChange) -> BaseStep:
    """The current step's settings, or the defaults if a deploy has removed it."""
    step = _step(change)
    return change.workflow.step_for(change.run, step) or BaseStep(step.name, None, (), "pause")
