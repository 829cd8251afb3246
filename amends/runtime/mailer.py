"""Hands one mail to SES."""

import os
import re
from typing import Any

from amends.core import spelling
from amends.core.mail import Mail
from amends.core.masking import clip
from amends.runtime import aws


def send(mail: Mail, key: str) -> None:
    body = {"Text": _content(mail.text)}
    if mail.html:
        body["Html"] = _content(mail.html)
    # A header takes no control characters, and a mail program would decode "=?" as the start of an encoded word.
    subject = re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", mail.subject).replace("=?", "= ?").strip()
    aws.client("sesv2").send_email(
        FromEmailAddress=os.environ["AMENDS_SENDER"],
        Destination={"ToAddresses": [spelling.address(mail.to)]},
        Content={
            "Simple": {
                "Subject": _content(clip(subject, 200)),
                "Body": body,
                # SES cannot drop a repeat, but the key lets whoever receives one see what it is.
                "Headers": [
                    {"Name": "X-Amends-Key", "Value": key},
                    {"Name": "Auto-Submitted", "Value": "auto-generated"},
                ],
            }
        },
    )


def _content(text: str) -> dict[str, Any]:
    return {"Data": text, "Charset": "UTF-8"}
