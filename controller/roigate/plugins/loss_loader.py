"""Loads each loss once, and waits only so long for a plugin that hangs while it loads."""

import threading
import time
from pathlib import Path

from roigate.domain.errors import InputError
from roigate.domain.settings.loss import LossOptions
from roigate.evidence.losses import BUILT_IN, Loss
from roigate.plugins.loss_process import LossProcess
from roigate.plugins.losses import load_loss, source_hash
from roigate.plugins.process import PluginProcess

LOAD_SECONDS = 20.0


class LossLoader:
    def __init__(self, folder: Path, timeout_seconds: float) -> None:
        self._folder, self._timeout_seconds = folder, timeout_seconds
        self._attempts: dict[tuple[str, str], _LoadAttempt] = {}
        self._lock = threading.Lock()

    def load(self, name: str, options: LossOptions, model: str) -> Loss:
        """Raises InputError."""
        if name in BUILT_IN:
            return load_loss(name, options)
        key = name, options.model_dump_json()
        with self._lock:
            if key not in self._attempts:
                # It would hang with other options too, and each wait would hold up the fleet.
                if any(each.name == name and each.hangs() for each in self._attempts.values()):
                    raise InputError(_still_loading(name))
                self._attempts[key] = _LoadAttempt(name, options, self._process(name))
            attempt = self._attempts[key]
        if fault := attempt.wait():
            raise InputError(fault)
        return attempt.plugin.loss(model, options)

    def hang(self, model: str) -> str | None:
        with self._lock:
            return next(filter(None, (each.plugin.hang(model) for each in self._attempts.values())), None)

    def retry_broken(self) -> None:
        """One that still hangs is left to finish, unless its file has been edited."""
        with self._lock:
            for key, attempt in list(self._attempts.items()):
                if attempt.is_edited(self._folder) if attempt.is_running() else attempt.fault:
                    del self._attempts[key]
                    if all(each.plugin is not attempt.plugin for each in self._attempts.values()):
                        attempt.plugin.close()

    def close(self) -> None:
        with self._lock:
            for attempt in self._attempts.values():
                attempt.plugin.close()

    def _process(self, name: str) -> LossProcess:
        for each in self._attempts.values():
            if each.name == name and not each.is_edited(self._folder):
                return each.plugin
        process = PluginProcess(self._timeout_seconds, LOAD_SECONDS, show_output=False)
        return LossProcess(name, self._folder, process)


def _still_loading(name: str) -> str:
    return f"the loss {name} is still loading after {LOAD_SECONDS:g} s: look for what its import waits on"


class _LoadAttempt:
    """A thread waits for the plugin's process, so that only the first tick waits for a slow import."""

    def __init__(self, name: str, options: LossOptions, plugin: LossProcess) -> None:
        self.name, self.plugin, self._options = name, plugin, options
        self.fault: str | None = _still_loading(name)
        self._deadline, self._done = time.monotonic() + LOAD_SECONDS, threading.Event()
        threading.Thread(target=self._load, name=name, daemon=True).start()

    def wait(self) -> str | None:
        self._done.wait(max(self._deadline - time.monotonic(), 0))
        return self.fault

    def is_running(self) -> bool:
        return not self._done.is_set()

    def hangs(self) -> bool:
        return self.is_running() and time.monotonic() >= self._deadline

    def is_edited(self, folder: Path) -> bool:
        return source_hash(self.name, folder) != self.plugin.source

    def _load(self) -> None:
        try:
            self.plugin.load(self._options)
            self.fault = None
        except InputError as error:
            self.fault = str(error)
        finally:
            self._done.set()
