"""Keeps a demo, or a test's subprocess, away from real AWS accounts and from every other machine."""

import os
import sys
from typing import Any


def stay_offline() -> None:
    """For the rest of this process."""
    os.environ.update(AWS_ACCESS_KEY_ID="testing", AWS_SECRET_ACCESS_KEY="testing")
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    # Its spend files then stay in its own folder.
    os.environ["XDG_STATE_HOME"] = os.devnull
    refuse_other_hosts()


def refuse_other_hosts() -> None:
    sys.addaudithook(_check)


def _check(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in (None, "", "localhost", "127.0.0.1", "::1", "0.0.0.0", "::"):
        raise PermissionError(f"{host} is not this machine, and this process stays offline")
