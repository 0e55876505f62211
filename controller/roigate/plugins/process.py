"""Both ends of the child process in which a plugin runs."""

import os
import pickle
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from roigate.domain.errors import RoigateError

# Its input closes when the daemon ends, even by SIGKILL, and it then kills its own process group.
# A thread in the child could not do this while a plugin holds the interpreter's lock.
_WATCHDOG = ["/bin/sh", "-c", "read line; kill -s KILL 0"]


class ProcessLost(Exception):
    """The child hung or died. The message continues a sentence about the plugin."""


class PluginProcess:
    """The daemon's end. The child starts on first use, and again after it was lost."""

    def __init__(self, timeout_seconds: float, load_timeout_seconds: float, show_output: bool) -> None:
        self._timeout_seconds = timeout_seconds
        self._load_timeout_seconds = load_timeout_seconds
        self._output = 2 if show_output else subprocess.DEVNULL
        self._running = ExitStack()
        self._child: subprocess.Popen[bytes] | None = None
        self._loaded: set[str] = set()

    def load(self, spec: str, make: Callable[[], Callable[..., object]], *, patient: bool = False) -> None:
        """The child runs `make` once, and keeps the function that it returns. If `patient`, however slow."""
        if self._child is None or self._child.poll() is not None:
            self.stop()
            self._start()
        if spec not in self._loaded:
            self._ask((spec, make), None if patient else self._load_timeout_seconds, "loading")
            self._loaded.add(spec)

    def call(self, spec: str, arguments: tuple[object, ...], doing: str) -> Any:
        """What the loaded function returns."""
        return self._ask((spec, arguments), self._timeout_seconds, doing)

    def interrupt(self) -> None:
        """From another thread. The one that waits for the child then finds it lost."""
        if child := self._child:
            child.kill()

    def stop(self) -> None:
        self._running.close()
        self._child = None
        self._loaded.clear()

    def _start(self) -> None:
        enter = self._running.enter_context
        try:
            self._socket, theirs = socket.socketpair()
            enter(self._socket)
            self._replies = enter(self._socket.makefile("rb"))
            with theirs:
                watchdog = enter(subprocess.Popen(_WATCHDOG, stdin=subprocess.PIPE, process_group=0))
                # -P: a user's random.py in the working folder must not stand in for Python's.
                child = subprocess.Popen(
                    [sys.executable, "-P", "-u", "-m", __name__, str(theirs.fileno())],
                    stdin=subprocess.DEVNULL,
                    stdout=self._output,
                    stderr=self._output,
                    pass_fds=[theirs.fileno()],
                    process_group=watchdog.pid,
                )
        except OSError as error:
            self.stop()
            raise ProcessLost(f"could not be started: {error}") from error
        self._child = enter(child)
        self._running.callback(child.kill)
        self._running.callback(_kill_group, watchdog.pid)

    def _ask(self, request: object, timeout_seconds: float | None, doing: str) -> Any:
        child = self._child
        self._socket.settimeout(timeout_seconds)
        try:
            self._socket.sendall(pickle.dumps(request))
            reply = pickle.load(self._replies)
        except BaseException as error:
            # Also after Ctrl-C: a late reply must never be taken for the answer to the next question.
            self.stop()
            if isinstance(error, TimeoutError):
                raise ProcessLost(f"timed out after {timeout_seconds:g} s while {doing}") from error
            if child and isinstance(error, EOFError | OSError | pickle.UnpicklingError):
                raise ProcessLost(f"crashed while {doing} (exit status {child.returncode})") from error
            raise
        if isinstance(reply, RoigateError):
            raise reply
        return reply


def _kill_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def _serve(connection: socket.socket) -> None:
    connection.set_inheritable(False)
    requests = connection.makefile("rb")
    functions: dict[str, Callable[..., object]] = {}
    while requests.peek():
        spec, request = pickle.load(requests)
        reply: object = None
        try:
            if callable(request):
                functions[spec] = request()
            else:
                reply = functions[spec](*request)
        except RoigateError as error:
            reply = error
        connection.sendall(pickle.dumps(reply))


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
