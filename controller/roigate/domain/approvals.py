"""What was put to an operator, and the answer."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

Step = Literal["train", "promote"]

APPROVAL_LIFE = timedelta(days=1)
REJECTION_LIFE = timedelta(days=7)
"""For this long after a retrain is rejected, none is proposed."""
PRICE_MARGIN = 0.2
"""An approval holds while the quote has risen by no more than this share, or a cent."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Approval:
    id: int = 0
    model: str
    step: Step
    subject: str
    """The version to promote. For a retrain, the newest version, which it would replace."""
    recipe: str | None = None
    price_usd: float = 0.0
    reason: str
    asked_at: datetime
    status: Literal["waiting", "approved", "rejected", "used", "lapsed"] = "waiting"
    answered_by: str = ""
    answered_at: datetime | None = None
    expires_at: datetime | None = None
    """When the answer stops counting."""

    @property
    def is_open(self) -> bool:
        return self.status in ("waiting", "approved")

    def covers(self, subject: str, recipe: str | None, price_usd: float) -> bool:
        """Whether that is the proposal that was put, at about its price."""
        affordable = price_usd <= self.price_usd * (1 + PRICE_MARGIN) + 0.01
        return (subject, recipe) == (self.subject, self.recipe) and affordable

    def holds(self, status: Literal["approved", "rejected"], now: datetime) -> bool:
        return self.status == status and self.expires_at is not None and now < self.expires_at
