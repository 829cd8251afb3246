"""Stores a resource's ledgers, one for each of its dials, in one item of the table of runs.

The item outlives its leases. Were it deleted, a slow writer that had found none could not tell that one came and went.
"""

import os

import msgspec
from botocore.exceptions import ClientError

from amends.core.lease.ledger import Ledger
from amends.runtime import aws, table


class Book:
    def __init__(self, resource: str) -> None:
        # No workflow's name begins with @.
        self._key = table.key("@resource", resource, "ledger")
        item = table.get(self._key)
        self._stamp = item["stamp"] if item else None
        self._stored = table.unpack(item) if item else b"{}"
        self.ledgers = msgspec.json.decode(self._stored, type=dict[str, Ledger])

    def save(self, *, even_unchanged: bool = False) -> bool:
        """Returns False if another write came first."""
        data, stamp = msgspec.json.encode(self.ledgers), {"S": os.urandom(8).hex()}
        if data == self._stored and not even_unchanged:
            return True
        format = max((ledger.format for ledger in self.ledgers.values()), default=1)
        try:
            table.call(
                "put_item",
                Item=self._key | table.pack(data, format) | {"stamp": stamp},
                # The SDK sends a write again when the answer was lost, and that one finds its own stamp.
                ConditionExpression="attribute_not_exists(pk) OR stamp IN (:old, :new)",
                ExpressionAttributeValues={":old": self._stamp or stamp, ":new": stamp},
            )
        except ClientError as error:
            if aws.code(error) != "ConditionalCheckFailedException":
                raise
            return False
        self._stored, self._stamp = data, stamp
        return True
