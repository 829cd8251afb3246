"""The OpenAPI document, with a set of paths for each workflow so that each has its own input schema."""

from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

import msgspec

from amends.core.shapes import RECORDS, class_of, computed, parts, shape_of
from amends.core.workflow import Workflow
from amends.runtime.kinds import kind_of
from amends.web.requests import DeleteQuery, EventsQuery, RunQuery, RunsQuery

Schema = dict[str, Any]

_TEXT = {"type": "string"}
_MAYBE_TEXT = {"type": ["string", "null"]}
_TIME = {"type": "string", "format": "date-time"}
_ID = {"type": "string", "pattern": "^[A-Za-z0-9_.-]{1,64}$"}


def schema_of(declared: Any) -> Schema:
    """A type's JSON Schema, with its own object at the top and the types within it under $defs."""
    (schema,), definitions = msgspec.json.schema_components([declared])
    for part in parts(shape_of(declared)):
        if isinstance(part, RECORDS) and (record := definitions.get(class_of(part).__name__)):
            for name in computed(part):
                record["properties"][name]["readOnly"] = True
                record["required"] = [other for other in record["required"] if other != name]
    top = schema.get("$ref", "").rpartition("/")[2]
    recursive = f'"{schema.get("$ref")}"'.encode() in msgspec.json.encode(definitions)
    schema = dict(definitions[top] if recursive else definitions.pop(top, schema))
    return dict(_as_read(schema | ({"$defs": definitions} if definitions else {})))


def _as_read(schema: Any) -> Any:
    """Say what the API really takes: decimals as numbers too, and no unknown fields."""
    if isinstance(schema, list):
        return [_as_read(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    result = {("minimum" if key == "x-minimum" else key): _as_read(item) for key, item in schema.items()}
    if result.get("format") == "decimal":
        result["type"] = ["string", "number"]
    if result.get("type") == "object" and "properties" in result:
        result["additionalProperties"] = False
    return result


def summary(workflow: Workflow) -> dict[str, Any]:
    return {
        "name": workflow.name,
        "kind": workflow.kind,
        "input_schema": schema_of(workflow.input),
        "statuses": workflow.statuses,
        "endings": workflow.endings,
        "actions": list(kind_of(workflow).actions),
    }


def document(workflows: Sequence[Workflow]) -> Schema:
    schemas = _shared_schemas()
    listed = _page({"type": "object"})
    paths = {"/v1/workflows": {"get": _operation("list_workflows", "List the workflows.", {"200": listed})}}
    for workflow in workflows:
        paths |= _paths(workflow, schemas)
    signature = {"type": "apiKey", "in": "header", "name": "Authorization", "x-amazon-apigateway-authtype": "awsSigv4"}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Amends", "version": "1"},
        "security": [{"sigv4": []}],
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"sigv4": signature}},
    }


def _paths(workflow: Workflow, schemas: dict[str, Schema]) -> dict[str, Any]:
    name, run = workflow.name, _ref("Run")

    def component(key: str, declared: Any) -> Schema:
        text = msgspec.json.encode(schema_of(declared)).replace(
            b'"#/$defs/', f'"#/components/schemas/{key}/$defs/'.encode()
        )
        schemas[key] = msgspec.json.decode(text)
        return _ref(key)

    start = {"type": "object", "properties": {"id": _ID, "input": component(f"{name}.input", workflow.input)}}
    base, by_id = (
        f"/v1/workflows/{name}/runs",
        {"parameters": [{"name": "id", "in": "path", "required": True, "schema": _ID}]},
    )
    paths: dict[str, Any] = {
        base: {
            "post": _operation(
                f"start_{name}", "Start a run.", {"201": run, "200": run}, body=start | {"required": ["input"]}
            ),
            "get": _operation(f"list_{name}", "List runs, newest first.", {"200": _page(run)}, RunsQuery),
        },
        base + "/{id}": by_id
        | {
            "get": _operation(f"get_{name}", "Read a run.", {"200": run}, RunQuery),
            "delete": _operation(f"delete_{name}", "Erase a run.", {"204": None}, DeleteQuery),
        },
        base + "/{id}/events": by_id
        | {"get": _operation(f"events_{name}", "Read a run's trail.", {"200": _page(_ref("Event"))}, EventsQuery)},
    }
    if kind_of(workflow).has_documents:
        count = {"type": "integer"}
        form = _object(upload_id=_TEXT, url=_TEXT, fields={"type": "object"}, max_bytes=count, expires_in_seconds=count)
        post = _operation(f"upload_{name}", "Get a form that posts a large document to S3.", {"201": form})
        paths[f"/v1/workflows/{name}/uploads"] = {"post": post}
    accepted = _object(duplicate={"type": "boolean"}, run=run)
    for verb, action in kind_of(workflow).actions.items():
        body = component(f"{name}.{verb}", action.body)
        post = _operation(f"{verb}_{name}", action.summary, {"202": accepted, "200": accepted}, body=body)
        paths[f"{base}/{{id}}/{verb}"] = by_id | {"post": post}
    return paths


def _operation(
    id: str, text: str, replies: dict[str, Schema | None], query: Any = None, body: Schema | None = None
) -> Schema:
    responses = {
        status: {"description": HTTPStatus(int(status)).phrase} | (_content(schema) if schema else {})
        for status, schema in replies.items()
    }
    responses["default"] = {"description": "An error."} | _content(_ref("Problem"), "application/problem+json")
    operation: Schema = {"operationId": id, "summary": text, "responses": responses}
    if query:
        fields = schema_of(query)["properties"].items()
        operation["parameters"] = [{"name": name, "in": "query", "schema": schema} for name, schema in fields]
    return operation | ({"requestBody": _content(body)} if body else {})


def _shared_schemas() -> dict[str, Schema]:
    return {
        "Run": _object(
            **dict.fromkeys(("workflow", "id", "kind", "status"), _TEXT),
            **dict.fromkeys(("step", "reason", "execution_arn"), _MAYBE_TEXT),
            **dict.fromkeys(("created_at", "updated_at", "status_at"), _TIME),
            ended={"type": "boolean"},
            input={"type": "object"},
            actions={"type": "array", "items": _TEXT},
            unsent={"type": "array", "items": {"type": "object"}},
        ),
        "Event": _object(
            seq={"type": "integer"}, at=_TIME, type=_TEXT, actor=_TEXT, step=_MAYBE_TEXT, details={"type": "object"}
        ),
        "Problem": _object(title=_TEXT, status={"type": "integer"}, detail=_TEXT),
    }


def _object(**properties: Any) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _page(item: Schema) -> Schema:
    return _object(items={"type": "array", "items": item}, cursor=_MAYBE_TEXT)


def _content(schema: Schema, media: str = "application/json") -> Schema:
    return {"content": {media: {"schema": schema}}}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}
