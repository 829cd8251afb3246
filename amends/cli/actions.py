"""Every action on one run, and `amends delete`."""

from argparse import Namespace

from amends.cli import data, outcomes, runs, terminal
from amends.cli.deployment import client_for

# The options that go into an action's body as they are, and the field that takes its --file and --set.
_AS_GIVEN = "status_at reason comment rewind accept forward step name replace from to duration_seconds"
_DATA_FIELD = {"fix": "patch", "signal": "data", "resubmit": "fields", "resolve": "result"}


def act(arguments: Namespace) -> int:
    body = {name: getattr(arguments, name, None) for name in _AS_GIVEN.split()}
    if field := _DATA_FIELD.get(arguments.command):
        body[field] = data.gather(arguments)
    client = client_for(arguments)
    if getattr(arguments, "document", None):
        body["document"] = client.document(arguments.workflow, arguments.document)
    given = {name: value for name, value in body.items() if value is not None}
    outcome = client.send(arguments.workflow, arguments.id, arguments.command, given, request_id=arguments.request_id)
    if outcome.duplicate:
        terminal.note("This request had already counted, so it changed nothing.")
    return runs.report(arguments, client, outcome.run)


def delete(arguments: Namespace) -> int:
    client, what = client_for(arguments), f"{arguments.workflow} {arguments.id}"
    risk = " If it is live, its effects will never be undone." if arguments.force else ""
    if not terminal.confirm(f"Erase {what} and its trail?{risk}", yes=arguments.yes):
        return outcomes.FINDINGS
    client.delete(arguments.workflow, arguments.id, force=arguments.force)
    if arguments.json:
        terminal.show_json({"workflow": arguments.workflow, "id": arguments.id, "deleted": True})
    else:
        terminal.show(f"Erased {what}.")
    return outcomes.OK
