"""The result that a worker reports in S3. The user's command could have written it, so it is checked."""

from typing import Annotated

import msgspec

from roigate.launchers.outputs import MAX_RESULT_BYTES

MAX_BYTES = 65_536
"""Enough for a command's result, however JSON escapes it."""

_Amount = Annotated[float, msgspec.Meta(ge=0, le=1e8)]


class WorkerResult(msgspec.Struct, frozen=True, kw_only=True):
    """It names no price: the controller works that out for itself."""

    started: bool
    """Whether the user's command began."""
    done: bool
    error: Annotated[str, msgspec.Meta(max_length=1_000)] | None = None
    """Empty for a success."""
    seconds: _Amount | None = None
    peak_gib: _Amount | None = None
    saved_seconds: _Amount = 0.0
    """How far into this attempt its last checkpoint was taken."""
    resumed: bool = False
    empty: bool = False
    result: Annotated[str, msgspec.Meta(max_length=2 * MAX_RESULT_BYTES)] = ""
    """What a train command wrote to `ROIGATE_RESULT`, with S3 addresses for paths in its output folder."""

    def __post_init__(self) -> None:
        if self.done and self.error is None:
            raise ValueError("it is done, and does not say how it went")
        if self.succeeded and not (self.started and self.seconds is not None):
            raise ValueError("it claims a success without a run")

    @property
    def succeeded(self) -> bool:
        return self.done and self.error == ""


def read_report(content: bytes) -> WorkerResult:
    """One that is not valid counts as a failure."""
    try:
        if len(content) > MAX_BYTES:
            raise ValueError(f"it is over {MAX_BYTES} bytes")
        report = msgspec.json.decode(content, type=WorkerResult)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        report = WorkerResult(
            started=True, done=True, error=f"the worker's report is not valid: {error}"[:300]
        )
    # It reaches terminals, alerts and PostgreSQL.
    plain = report.error and "".join(each if each.isprintable() else "?" for each in report.error)
    return msgspec.structs.replace(report, error=plain)
