"""The user's own read and write functions, which run in a Lambda function with a role of its own."""

import json
from typing import Any

from botocore.exceptions import ClientError

from amends.core.lease.ledger import Reading
from amends.core.lease.record import Setting
from amends.core.protocol import PASSING
from amends.runtime import aws, targets


class Custom(targets.Adapter):
    exact = False

    def read(self, intent: str | None) -> Reading:
        value = self._invoke({})["value"]
        return Reading(Setting(value), busy=value is None)

    def write(self, setting: Setting, reading: Reading, intent: str) -> None:
        self._invoke({"write": setting.value})

    def _invoke(self, request: dict[str, Any]) -> Any:
        try:
            response = targets.client("lambda", self.options["region"]).invoke(
                FunctionName=self.resource, Payload=json.dumps(request)
            )
        except ClientError as error:
            if f"Lambda.{aws.code(error)}" in PASSING:
                raise targets.NotInvoked(str(targets.trouble(error))) from None
            raise
        answer = json.load(response["Payload"])
        if "FunctionError" in response:
            message = f"{answer.get('errorType', 'Error')}: {answer.get('errorMessage')}"
            has_died = message.startswith(("Sandbox.", "Runtime.")) or "Task timed out" in message
            raise (targets.Trouble if has_died else targets.Raised)(message, unsure=True)
        if "refused" in answer:
            raise targets.Trouble(answer["refused"], lasting=True)
        return answer


ADAPTER = Custom
