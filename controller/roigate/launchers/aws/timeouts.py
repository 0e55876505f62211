"""Timeouts for calls to AWS: how long to wait for a launch, and to send it again."""

from datetime import timedelta

CONSISTENCY_DELAY = timedelta(minutes=5)
"""How long a launch may take to arrive and to show in a listing."""

TOKEN_LIFETIME = timedelta(hours=12)
"""A launch is not sent again after this, lest AWS have forgotten its token."""

MAX_SENDS = 10
"""Of one token."""
