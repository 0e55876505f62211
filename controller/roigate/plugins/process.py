"""Both ends of the child process in which a plugin runs."""

import os
import pickle
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from roigate.domain.errors import PolicyError, RoigateError
from roigate.plugins.policies import describe, load_policy
from roigate_policies import Policy, Proposal, Snapshot, State
from roigate_policies.vetting import vetted

# Its input closes when the daemon ends, even by SIGKILL, and it then kills its own process group.
# A thread in the child could not do this while a plugin holds the interpreter's lock.
_WATCHDOG = ["/bin/sh", "-c", "read line; kill -s KILL 0"]


class ProcessLost(Exception):
    """The child hung or died. The message continues a sentence about the policy."""


def vetted_proposal(spec: str, policy: Policy, snapshot: Snapshot, state: State) -> Proposal:
    try:
        proposal = policy.propose(snapshot, state)
    except (Exception, SystemExit) as error:
        raise PolicyError(f"policy {spec!r} raised {describe(error)}") from error
    try:
        return vetted(proposal, snapshot)
    except ValueError as error:
        raise PolicyError(f"policy {spec!r} returned nonsense: {error}") from error


class PluginProcess:
    """The daemon's end. The child starts on first use, and again after it was lost."""

    def __init__(
        self, base: Path, timeout_seconds: float, load_timeout_seconds: float, show_output: bool
    ) -> None:
        self._base = base
        self._timeout_seconds = timeout_seconds
        self._load_timeout_seconds = load_timeout_seconds
        self._output = 2 if show_output else subprocess.DEVNULL
        self._running = ExitStack()
        self._child: subprocess.Popen[bytes] | None = None
        self._loaded: set[str] = set()

    def load(self, spec: str) -> None:
        if self._child is None or self._child.poll() is not None:
            self.stop()
            self._start()
        if spec not in self._loaded:
            self._ask((spec, None), self._load_timeout_seconds, "loading")
            self._loaded.add(spec)

    def propose(self, spec: str, snapshot: Snapshot, state: State) -> Proposal:
        self.load(spec)
        proposal: Proposal = self._ask((spec, (snapshot, dict(state))), self._timeout_seconds, "deciding")
        return proposal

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
                    [sys.executable, "-P", "-u", "-m", __name__, str(theirs.fileno()), str(self._base)],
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

    def _ask(self, request: object, timeout_seconds: float, doing: str) -> Any:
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


def _serve(connection: socket.socket, base: Path) -> None:
    connection.set_inheritable(False)
    requests = connection.makefile("rb")
    policies: dict[str, Policy] = {}
    while requests.peek():
        spec, arguments = pickle.load(requests)
        reply: object = None
        try:
            if arguments is None:
                policies[spec] = load_policy(spec, base)
            else:
                reply = vetted_proposal(spec, policies[spec], *arguments)
        except RoigateError as error:
            reply = error
        connection.sendall(pickle.dumps(reply))


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])), Path(sys.argv[2]))
