"""Runs a user's saga once for each fault. The cases come from what a clean run calls, not from the declaration."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from amends import client
from amends.core.run import PAUSED, Run
from amends.core.saga.effects import HELD
from amends.testing.deployment import Deployment
from amends.testing.faults import FUNCTION, Action, Fault, Moment, Point
from amends.testing.trial import Trial

_FIXES = 2
_ANSWERS = 25
_CALL_FAULTS: dict[str, tuple[Action, Moment]] = {
    "fails before its effect": ("refuse", "before"),
    "fails after its effect": ("refuse", "after"),
    "is delivered twice": ("repeat", "before"),
    "loses its answer, and its key expires": ("expire", "after"),
}


@dataclass(frozen=True)
class Case:
    name: str
    faults: tuple[Fault, ...] = ()
    # The step whose wait is not answered, and what happens instead.
    wait: tuple[str, Literal["cancel", "timeout"]] | None = None
    # The step to which the first fix rewinds.
    rewind: str | None = None


@dataclass
class Check:
    deployment: Deployment
    saga: str
    input: Any
    invariant: Callable[[client.Run], object]
    answer: Callable[[client.Run], object] | None
    names: list[str] = field(default_factory=list)

    def run_all(self) -> list[str]:
        __tracebackhide__ = True
        clean = self._run(Case("no fault"))
        steps = _called(clean.trial, "step ")
        cases = [case for step in steps for case in _call_cases(step, Case(""))]
        first = next(point for point in clean.trial.watch.points if not point.place.startswith("api "))
        cases.append(Case("a cancel arrives before the first step", (Fault("cancel", "before", first),)))
        for wait in clean.answers:
            cases.append(Case(f"the wait for {wait} times out", wait=(wait, "timeout")))
            cases.append(Case(f"a cancel arrives during the wait for {wait}", wait=(wait, "cancel")))
        cases += [Case(f"a cancel arrives after {step.place}", (Fault("cancel", "after", step),)) for step in steps]
        # The last way to reach each undo is a cancel where there is one, so that its step has left a result.
        ways: dict[Point, Case] = {}
        for case in cases:
            ways |= dict.fromkeys(_called(self._run(case).trial, "undo "), case)
        for undo, way in ways.items():
            for case in _call_cases(undo, way):
                self._run(case)
        for case in _rewinds(steps, clean.trial.view()):
            self._run(case)
        return self.names

    def _run(self, case: Case) -> "_Operator":
        __tracebackhide__ = True
        trial = Trial(self.deployment, self.saga, faults=case.faults)
        trial.start(self.input() if callable(self.input) else self.input)
        operator, stage = _Operator(trial, case, self.answer), ""
        try:
            trial.finish(operator)
            run = trial.view()
            if not self.names and run.status != "COMPLETED":
                raise AssertionError(f"The run ended as {run.status}: {run.reason} Give an input that completes.")
            if trial.watch.planned:
                raise AssertionError("The run never got there. Give inputs that all take the same path.")
            stage = f"The run ended as {run.status}, and the invariant failed: "
            if self.invariant(run) is False:
                raise AssertionError("it returned False")
        except Exception as error:
            cause = str(error) if isinstance(error, AssertionError) else repr(error)
            message = f"{self.saga}: {case.name}. {stage}{cause}\nThe trail of {trial.id}:\n{trial.story()}"
            raise AssertionError(message) from error
        self.names.append(case.name)
        return operator


def _called(trial: Trial, prefix: str) -> list[Point]:
    return [p for p in trial.watch.points if p.call == FUNCTION and p.nth == 1 and p.place.startswith(prefix)]


def _call_cases(point: Point, way: Case) -> list[Case]:
    return [
        Case(f"{point.place} {what}", (*way.faults, Fault(action, moment, point)), way.wait)
        for what, (action, moment) in _CALL_FAULTS.items()
    ]


def _rewinds(steps: list[Point], clean: client.Run) -> list[Case]:
    """From the last step on each side of the point of no return, back to each step of that side."""
    names, floor = [step["name"] for step in clean["steps"]], clean["point_of_no_return"] or 0
    cases = []
    for side in (names[:floor], names[floor:]):
        if called := [point for point in steps if point.place.removeprefix("step ") in side]:
            pause = Fault("pause", "before", called[-1])
            targets = (point.place.removeprefix("step ") for point in called)
            cases += [Case(f"{called[-1].place} pauses, and is rewound to {to}", (pause,), rewind=to) for to in targets]
    return cases


class _Operator:
    def __init__(self, trial: Trial, case: Case, answer: Callable[[client.Run], object] | None) -> None:
        self.trial = trial
        self.answers: Counter[str] = Counter()
        self._fixes: Counter[tuple[str, str | None]] = Counter()
        self._wait = case.wait
        self._rewind = case.rewind
        self._answer = answer

    def _fix(self) -> bool:
        """Like a person who has asked the vendor, it accepts what it must. Only the invariant judges the outcome."""
        rewind, self._rewind = self._rewind, None
        # A rewind that would double a lasting effect is refused, and nobody would insist.
        if (rewind and self.trial.send("fix", rewind=rewind)) or self.trial.send("fix"):
            return True
        run = self.trial.view()
        if any(step["name"] == run.step and step["code"] == HELD for step in run["steps"]):
            return self.trial.send("resolve", reason="Its first effect stands.", step=run.step)
        return self.trial.send("fix", accept=[step["name"] for step in run["steps"]])

    def __call__(self, run: Run) -> bool:
        if run.status in PAUSED:
            self._fixes[run.status, run.step] += 1
            if self._fixes[run.status, run.step] > _FIXES or not self._fix():
                what = "step" if run.status == "PENDING_FIX" else "undo"
                raise AssertionError(f"The run stays {run.status}, because {what} {run.step} fails: {run.reason}")
            return True
        if run.status != "WAITING" or not run.step:
            return False
        if self._wait and self._wait[0] == run.step:
            if self._wait[1] == "timeout":
                self.trial.advance()
                # An approval has reminders before its timeout. A wait that paused is answered after its fix.
                self._wait = self._wait if self.trial.view().status == "WAITING" else None
            else:
                self._wait = None
                self.trial.send("cancel", reason="The test cancelled it.")
            return True
        self.answers[run.step] += 1
        if not self._answer or self.answers[run.step] > _ANSWERS:
            raise AssertionError(f"The run waits at {run.step}. Pass an answer= that sends what it waits for.")
        self._answer(self.trial.view())
        return True
