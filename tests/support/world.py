"""The real handlers in this process, on a table in memory and a clock that the test moves."""

import base64
import json
import re
from collections import defaultdict
from contextlib import contextmanager, suppress
from itertools import count
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlencode

import msgspec
import pytest

from amends.client import Client
from amends.core.layout import INDEXES
from amends.core.lease.record import Binding
from amends.core.run import timestamp
from amends.runtime import aws, executions, reconciler, registry, store, targets, telemetry
from amends.runtime.handlers import control
from amends.runtime.leases import converge
from amends.web import api
from amends.web.approval import entry
from tests.leases import services
from tests.leases.services import Plain
from tests.leases.world import MACHINE, WRITES, Crash


class Table(services.RunsTable):
    def query(self, IndexName, ExpressionAttributeValues, Limit, **_):
        partition, past = (ExpressionAttributeValues[name] for name in (":partition", ":past"))
        held = [item for item in self.items.values() if item.get(INDEXES[IndexName][0]) == partition]
        older = [item for item in held if item["born"]["S"] < past["S"]]
        return {"Items": sorted(older, key=lambda item: item["born"]["S"], reverse=True)[:Limit]}

    def batch_get_item(self, RequestItems):
        return {"Responses": {t: [self.get_item(key)["Item"] for key in r["Keys"]] for t, r in RequestItems.items()}}

    def delete_item(self, Key, **_):
        self.items.pop((Key["pk"]["S"], Key["sk"]["S"]), None)


class World:
    def __init__(self, workflows):
        self.clock, self.table = services.Clock(), Table()
        self.machines, self.scheduler = services.StepFunctions(self.clock), services.Scheduler(self.clock)
        self.leased = services.ProvisionedTable(self.clock)
        self.mail, self.metrics, self.logged = [], [], []
        # By state: the errors with which Lambda answers in place of invoking the function, one for each call.
        self.refusals = defaultdict(list)
        binding = msgspec.json.encode(Binding("dynamodb", "t", "/WriteCapacityUnits", WRITES))
        self.services = {
            "dynamodb": self.table,
            "stepfunctions": self.machines,
            "scheduler": self.scheduler,
            "lambda": Plain(invoke=lambda Payload, **_: control.handler(json.loads(Payload), None)),
            "ssm": Plain(get_parameter=lambda Name: {"Parameter": {"Value": binding}}),
            "sesv2": Plain(send_email=self._send),
            "s3": Plain(put_object=lambda **_: {"VersionId": "1"}),
            "secretsmanager": Plain(get_secret_value=lambda SecretId: {"SecretString": "for links"}),
        }
        self.client = Client("http://127.0.0.1", session=_Session(), attempts=1)
        self.client._send = self._serve
        self._numbers = count()
        self.deploy(*workflows)

    @contextmanager
    def entered(self):
        with pytest.MonkeyPatch.context() as patch:
            for name in ("TABLE", "BINDINGS", "SCHEDULE_GROUP", "SCHEDULE_ROLE", "CONTROL", "DOCUMENTS", "LINK_SECRET"):
                patch.setenv(f"AMENDS_{name}", name.lower())
            patch.setenv("AMENDS_SENDER", "amends@example.com")
            patch.setenv("AMENDS_PUBLIC_URL", "https://pages.example.com")
            patch.setattr(aws, "client", lambda service: self.services[service])
            patch.setattr(targets, "client", lambda service, region: self.leased)
            patch.setattr(registry, "_homes", lambda: self.workflows)
            patch.setattr(registry, "workflow", lambda name: self.workflows[name])
            patch.setattr(executions, "machines", lambda: {name: MACHINE + name for name in self.workflows})
            patch.setattr(store, "time", self.clock)
            patch.setattr(converge, "time", self.clock)
            patch.setattr(telemetry, "logger", lambda: Plain(warning=self._log, error=self._log))
            patch.setattr(telemetry, "count", lambda name, value=1: self.metrics.append((name, value)))
            yield self

    def deploy(self, *workflows):
        self.workflows = {workflow.name: workflow for workflow in workflows}

    def _log(self, message, extra):
        self.logged.append({"message": message} | extra)

    def _send(self, Destination, Content, **_):
        text, subject = Content["Simple"]["Body"]["Text"]["Data"], Content["Simple"]["Subject"]["Data"]
        self.mail.append({"to": Destination["ToAddresses"][0], "subject": subject, "text": text})

    def _serve(self, method, url, data):
        path, _, query = url.removeprefix(self.client.api_url).partition("?")
        event = {
            "version": "2.0",
            "rawPath": path,
            "queryStringParameters": dict(parse_qsl(query)),
            "requestContext": {"stage": "$default", "http": {"method": method}},
            "body": (data or b"").decode(),
        }
        response = api.handler(event, None)
        return response["statusCode"], base64.b64decode(response["body"])

    def post(self, path, body):
        """The status and the reply for a body that is given as JSON text, or as data."""
        data = body.encode() if isinstance(body, str) else msgspec.json.encode(body)
        status, content = self._serve("POST", f"/v1/workflows/{path}", data)
        return status, json.loads(content)

    def decide(self, mail, decision="approve"):
        token = re.search(r"/t/(\S+)", mail["text"])[1]
        event = {
            "requestContext": {"http": {"method": "POST"}},
            "pathParameters": {"token": token},
            "headers": {},
            "body": urlencode({"decision": decision, "comment": "Seen."}),
        }
        return entry.handler(event, None)["statusCode"]

    def start(self, workflow, id="r", /, **input):
        self.client.start(workflow, input, id=id)
        return Handle(self, workflow.name, id).settle()

    def step(self, execution):
        """Take an execution through one state. Every function leads back to Settle, which is always allowed."""
        state, workflow = execution.state, self.workflows[execution.ticket["workflow"]]
        self.clock.sleep(0.001)
        event = {
            "ticket": execution.ticket,
            "execution": execution.arn,
            # An execution keeps the definition that it began with.
            "graph": vars(execution).setdefault("graph", workflow.graph),
            "state": state,
            "at": timestamp(self.clock.now),
            "next": "Settle",
            "previous": execution.previous,
        }
        execution.state, execution.previous, execution.token = "Settle", {}, None
        if state == "Settle":
            route = control.handler(event, None)
            execution.state, execution.previous, execution.running = route["next"], route, route["next"] != "Done"
        elif state == "Wait":
            execution.token, execution.at = f"token{next(self._numbers)}", self.clock.now + event["previous"]["seconds"]
            control.handler(event | {"token": execution.token}, None)
        elif error := self._invoke(event):
            execution.previous = {"task": state, "at": event["at"], "error": {"Error": error, "Cause": ""}}

    def _invoke(self, event):
        if self.refusals[event["state"]]:
            return self.refusals[event["state"]].pop(0)
        try:
            control.handler(event, None)
        except Crash:
            return "Runtime.ExitError"
        except Exception as error:
            if type(error).__name__ != "Reroute":
                raise
            return "Reroute"
        return None

    def crash(self):
        """From inside a step or an undo: its function dies before the outcome is stored."""

        def die(**_):
            del self.table.put_item
            raise Crash

        self.table.put_item = die

    def settle(self):
        """Go on until nothing more happens without a request or a deadline."""
        for _ in range(2000):
            ready = [each for each in self.machines.running if each.at <= self.clock.now]
            if not ready:
                return
            self.step(ready[0])
        raise AssertionError("The executions never come to rest.")

    def wait(self, seconds):
        """Let time pass. The reconciler's pass comes at each stop, and so at least once."""
        stop = self.clock.now + seconds
        while True:
            self.settle()
            if self.clock.now >= stop:
                return
            times = [each.at for each in self.machines.running] + [at for at, _ in self.scheduler.schedules.values()]
            self.clock.now = max(self.clock.now, min([stop, *times]))
            for name, (at, ticket) in list(self.scheduler.schedules.items()):
                if at <= self.clock.now:
                    del self.scheduler.schedules[name]
                    self.machines.start_execution(MACHINE + json.loads(ticket)["workflow"], name, ticket)
            self.settle()
            for (key, part), item in list(self.table.items.items()):
                if part == "run" and "due" in item and int(item["due"]["N"]) <= self.clock.now:
                    name, _, id = key.partition("#")
                    with suppress(Crash):
                        reconciler.check(self.workflows[name], store.load(self.workflows[name], id))


class _Session:
    region_name = "us-east-1"

    def get_credentials(self):
        return SimpleNamespace()


class Handle:
    """One run, as a client sees it."""

    def __init__(self, world, workflow, id):
        self.world, self.workflow, self.id = world, workflow, id

    def settle(self):
        self.world.settle()
        return self

    def get(self):
        return self.world.client.get(self.workflow, self.id)

    @property
    def status(self):
        return self.get().status

    @property
    def item(self):
        return self.world.table.items[f"{self.workflow}#{self.id}", "run"]

    def act(self, action, /, **body):
        self.world.client.act(self.workflow, self.id, action, **body)
        return self.settle()

    def events(self, type=None):
        return [event for event in self.world.client.events(self.workflow, self.id) if type in (None, event.type)]
