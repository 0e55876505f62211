"""The daemon's log: one JSON object on each line of standard error."""

import json
import logging
from datetime import UTC, datetime

_logger = logging.getLogger("roigate")


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["stack"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


def log_as_json() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    _logger.setLevel(logging.INFO)


def log(event: str, level: int = logging.INFO, *, stack: bool = False, **fields: object) -> None:
    _logger.log(level, event, extra={"fields": fields}, exc_info=stack)


_logger.addHandler(logging.NullHandler())
