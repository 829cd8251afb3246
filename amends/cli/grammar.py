"""The commands that talk to a deployment, and their options. Each names the function that does its work."""

from __future__ import annotations

import argparse
from pathlib import Path

from amends.cli import values
from amends.core.bulk import DEFAULT_RATE

Parser = argparse.ArgumentParser


def register(commands: argparse._SubParsersAction[Parser]) -> None:
    for group in (_reading, _saga_actions, _other_actions, _many_runs, _checks):
        group(commands)


def _reading(commands: argparse._SubParsersAction[Parser]) -> None:
    _command(commands, "workflows", "runs:workflows", "list the workflows and their input fields")

    start = _command(commands, "start", "runs:start", "start a run", "workflow")
    start.add_argument("--id", type=str.strip, help="the run's id; starting it again is harmless (default: a new one)")
    _data_options(start, "the input")
    start.add_argument("--document", type=Path, metavar="F", help="an approval's document")
    start.add_argument("--duration", type=values.duration, metavar="D", help="a lease's duration, such as 90m")
    _wait_options(start)

    listing = _command(commands, "list", "runs:list_runs", "list runs, newest first", "workflow")
    _filter_options(listing)
    listing.add_argument("--limit", type=values.positive, default=50, metavar="N", help="at most N runs (default: 50)")
    listing.add_argument("--all", dest="limit", action="store_const", const=None, help="every run that matches")

    _command(commands, "show", "runs:show", "show a run and its trail", "workflow", "id")
    watch = _command(commands, "watch", "runs:watch", "follow a run until it ends or pauses", "workflow", "id")
    _timeout_option(watch)


def _saga_actions(commands: argparse._SubParsersAction[Parser]) -> None:
    fix = _action(commands, "fix", "patch a paused run's input, or just try again")
    _data_options(fix, "the patch")
    fix.add_argument(
        "--rewind",
        type=values.filled,
        nargs="?",
        const=True,
        metavar="STEP",
        help="undo back as far as the patch needs, or to STEP",
    )
    fix.add_argument(
        "--forward", action="store_const", const=True, help="give up a rollback that a lasting effect has stopped"
    )
    cancel = _action(commands, "cancel", "stop a saga after the step in flight, and undo it")
    _reason_option(cancel)
    for parser in (fix, cancel):
        _accept_option(parser)
    resolve = _action(commands, "resolve", "record that a stuck undo was done by hand")
    resolve.add_argument("--step", required=True, type=values.filled, help="the step that you have dealt with")
    _reason_option(resolve)
    _data_options(resolve, "the step's result")
    signal = _action(commands, "signal", "deliver a signal that a step waits for")
    signal.add_argument("name", metavar="NAME", help="the signal")
    _data_options(signal, "the signal's data")
    signal.add_argument("--replace", action="store_const", const=True, help="replace one that no step has read yet")


def _other_actions(commands: argparse._SubParsersAction[Parser]) -> None:
    resubmit = _action(commands, "resubmit", "send a new version of an approval's document")
    resubmit.add_argument("document", type=Path, nargs="?", metavar="FILE", help="the document")
    resubmit.add_argument("--comment", metavar="TEXT", help="for the approvers")
    _data_options(resubmit, "the changed input")
    _reason_option(_action(commands, "withdraw", "withdraw an approval"), required=False)
    reassign = _action(commands, "reassign", "ask someone else in an approver's place")
    reassign.add_argument("--from", required=True, metavar="ADDRESS", help="who has been asked")
    reassign.add_argument("--to", required=True, metavar="ADDRESS", help="who to ask instead")
    _reason_option(reassign)
    extend = _action(commands, "extend", "add time to a lease")
    extend.add_argument("duration_seconds", type=values.duration, metavar="DURATION", help="such as 90m or 1h30m")
    _reason_option(_action(commands, "release", "end a lease now"), required=False)

    delete = _command(commands, "delete", "actions:delete", "erase an ended run", "workflow", "id")
    delete.add_argument("--force", action="store_true", help="erase a live run too, abandoning its effects")
    delete.add_argument("--yes", "-y", action="store_true", help="do not ask")


def _many_runs(commands: argparse._SubParsersAction[Parser]) -> None:
    retry = _command(commands, "retry-all", "bulk:retry", "try again every paused run that matches", "workflow")
    _filter_options(retry)
    cancel = _command(commands, "cancel-all", "bulk:cancel", "cancel every run that matches", "workflow")
    _filter_options(cancel, status_required=True)
    _reason_option(cancel)
    for parser in (retry, cancel):
        _accept_option(parser)
        parser.add_argument("--dry-run", action="store_true", help="show what matches, and change nothing")
        parser.add_argument("--yes", "-y", action="store_true", help="do not ask")
        parser.add_argument(
            "--rate",
            type=values.positive,
            default=DEFAULT_RATE,
            metavar="N",
            help="runs a second (default: %(default)s)",
        )

    export = _command(
        commands, "export", "export:export", "write the trails of the runs started in a date range", "workflow"
    )
    export.add_argument(
        "--since", type=values.range_start, metavar="WHEN", help="a day (UTC), a time, or an age such as 7d"
    )
    export.add_argument("--until", type=values.range_end, metavar="WHEN", help="likewise; a day counts in full")
    export.add_argument(
        "--format", type=str.lower, choices=("jsonl", "csv"), help="default: csv for a .csv file, and otherwise jsonl"
    )
    export.add_argument("--output", "-o", type=Path, metavar="F", help="the file to write (default: standard output)")


def _checks(commands: argparse._SubParsersAction[Parser]) -> None:
    _command(commands, "doctor", "doctor:doctor", "check a deployed stack, and say how to fix what is wrong")
    check = _command(commands, "check-deploy", "check_deploy:check", "fail if deploying this app would harm live runs")
    check.add_argument("--assembly", type=Path, metavar="DIR", help="a synthesized app (default: run cdk synth)")
    check.add_argument(
        "--context", "-c", action="append", default=[], metavar="KEY=VALUE", help="passed on to cdk synth"
    )
    check.add_argument(
        "--allow", action="append", default=[], metavar="LOGICAL_ID", help="a stateful resource that may be replaced"
    )


def _command(
    commands: argparse._SubParsersAction[Parser], name: str, work: str, summary: str, *operands: str
) -> Parser:
    parser = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
    parser.set_defaults(run=_run, command=name, work=work)
    if "workflow" in operands:
        parser.add_argument("workflow", type=values.name, metavar="WORKFLOW", help="the workflow's name")
    if "id" in operands:
        parser.add_argument("id", type=str.strip, metavar="ID", help="the run's id")
    parser.add_argument("--json", action="store_true", help="print JSON, for scripts")
    where = parser.add_argument_group("which deployment")
    where.add_argument(
        "--stack", type=values.filled, metavar="NAME", help="the CloudFormation stack (or set AMENDS_STACK)"
    )
    where.add_argument("--api-url", type=values.filled, metavar="URL", help="the API itself (or set AMENDS_API_URL)")
    where.add_argument(
        "--outputs-file", type=Path, metavar="F", help="what amends dev wrote (default: .amends/outputs.json)"
    )
    where.add_argument(
        "--construct", type=values.filled, metavar="ID", help="one of several Workflows constructs in the stack"
    )
    where.add_argument("--profile", type=values.filled, metavar="NAME", help="the AWS profile")
    where.add_argument("--region", type=values.name, metavar="NAME", help="the AWS region")
    return parser


def _action(commands: argparse._SubParsersAction[Parser], name: str, summary: str) -> Parser:
    parser = _command(commands, name, "actions:act", summary, "workflow", "id")
    parser.add_argument("--request-id", metavar="ID", help="sending the same one again counts once")
    parser.add_argument("--status-at", type=values.filled, metavar="TIME", help="only if the run's status_at is this")
    _wait_options(parser)
    return parser


def _data_options(parser: Parser, what: str) -> None:
    parser.add_argument("--file", "-f", type=values.filled, metavar="F", help=f"{what} as JSON; - is standard input")
    parser.add_argument(
        "--set", "-s", action="append", default=[], metavar="FIELD=TEXT", help=f"a field of {what}; or FIELD:=JSON"
    )


def _filter_options(parser: Parser, *, status_required: bool = False) -> None:
    parser.add_argument(
        "--status",
        type=values.filled,
        action="append",
        default=[],
        required=status_required,
        help="one or more, with commas between them",
    )
    parser.add_argument("--step", type=values.filled, help="only runs that are at this step")


def _accept_option(parser: Parser) -> None:
    parser.add_argument(
        "--accept",
        type=values.names,
        action="extend",
        metavar="STEP",
        help="a step whose effect may be repeated or left in place; several with commas between them",
    )


def _reason_option(parser: Parser, *, required: bool = True) -> None:
    parser.add_argument("--reason", required=required, metavar="TEXT", help="why, for the trail")


def _wait_options(parser: Parser) -> None:
    parser.add_argument("--wait", "-w", action="store_true", help="then follow the run, as watch does")
    _timeout_option(parser)


def _timeout_option(parser: Parser) -> None:
    parser.add_argument("--timeout", type=values.duration, metavar="D", help="stop following after, say, 90s or 2h")


def _run(arguments: argparse.Namespace) -> int:
    from amends.cli import outcomes

    return outcomes.perform(arguments)
