"""A message of a queue, and the records in it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

ORIGINAL_ID = "roigate-id"
FAULT = "roigate-fault"


@dataclass(frozen=True, slots=True, kw_only=True)
class Message:
    id: str
    """The queue's id for this copy of the message."""
    receipt: str
    body: str
    attributes: Mapping[str, Mapping[str, Any]]
    """As SQS spells them."""
    receives: int
    sent_ms: int
    group: str | None

    @property
    def identity(self) -> str:
        """The same for every delivery, and for a copy that roigate has put back in the queue."""
        return (self.text(ORIGINAL_ID) or self.id)[:128]

    @property
    def batch(self) -> bytes:
        """The body as a JSON array. One record may be sent without the brackets."""
        body = self.body.lstrip("\ufeff \t\r\n")
        return (f"[{body}]" if body.startswith("{") else body).encode(errors="surrogatepass")

    def text(self, attribute: str) -> str | None:
        value: str | None = self.attributes.get(attribute, {}).get("StringValue")
        return value
