"""Loads each loss once, and waits only so long for a plugin that hangs while it loads."""

import threading
import time
from pathlib import Path

from roigate.domain.errors import InputError
from roigate.domain.settings.loss import LossOptions
from roigate.evidence.losses import BUILT_IN, Loss
from roigate.plugins.losses import load_loss

LOAD_SECONDS = 20.0


class LossLoader:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._attempts: dict[tuple[str, str], _LoadAttempt] = {}
        self._lock = threading.Lock()

    def load(self, name: str, options: LossOptions) -> Loss | str:
        """The loss, or why it cannot be loaded."""
        key = name, options.model_dump_json()
        with self._lock:
            if key not in self._attempts:
                # It would hang with other options too, and each wait would hold up the fleet.
                if any(each.name == name and each.hangs() for each in self._attempts.values()):
                    return _still_loading(name)
                self._attempts[key] = _LoadAttempt(name, options, self._folder)
            attempt = self._attempts[key]
        return attempt.wait()

    def retry_broken(self) -> None:
        """One that still hangs is left to finish, unless its file has been edited."""
        with self._lock:
            for key, attempt in list(self._attempts.items()):
                if attempt.is_edited() if attempt.is_running() else isinstance(attempt.result, str):
                    del self._attempts[key]


def _still_loading(name: str) -> str:
    return f"the loss {name} is still loading after {LOAD_SECONDS:g} s: look for what its import waits on"


class _LoadAttempt:
    """A plugin loads in a thread, not a child process, since its function is called on arrays here."""

    def __init__(self, name: str, options: LossOptions, folder: Path) -> None:
        self.name = name
        self.result: Loss | str = _still_loading(name)
        self._file, self._deadline = folder / name, time.monotonic() + LOAD_SECONDS
        self._code, self._done = self._read(), threading.Event()
        if name in BUILT_IN:
            self._load(options, folder)
        else:
            threading.Thread(target=self._load, args=(options, folder), name=name, daemon=True).start()

    def wait(self) -> Loss | str:
        self._done.wait(max(self._deadline - time.monotonic(), 0))
        return self.result

    def is_running(self) -> bool:
        return not self._done.is_set()

    def hangs(self) -> bool:
        return self.is_running() and time.monotonic() >= self._deadline

    def is_edited(self) -> bool:
        return self._read() != self._code

    def _read(self) -> bytes | None:
        try:
            return self._file.read_bytes() if self.name.endswith(".py") else None
        except (OSError, ValueError):
            return None

    def _load(self, options: LossOptions, folder: Path) -> None:
        try:
            self.result = load_loss(self.name, options, folder)
        except (InputError, OSError) as error:
            self.result = str(error)
        finally:
            self._done.set()
