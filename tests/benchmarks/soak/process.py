"""The daemon's process, as the soak sees it: started, ticked, signalled, starved of disk, and measured."""

import json
import os
import resource
import subprocess
import sys
from contextlib import closing
from datetime import datetime
from pathlib import Path

import psutil

from tests.daemon.server import await_port, call, connect, free_port


class Process:
    def __init__(self, program, folder, world):
        self._port = free_port()
        settings = {"PYTHONPATH": os.pathsep.join(sys.path), "ROIGATE_LISTEN": f"127.0.0.1:{self._port}"}
        # Its log goes through `cat`, which is under no size limit.
        with (folder / "daemon.log").open("ab") as file:
            self._log = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=file)
        with self._log.stdin:
            self._process = subprocess.Popen(
                [sys.executable, "-m", program],
                cwd=folder,
                env=os.environ | settings,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log.stdin,
                text=True,
            )
        self.send_signal = self._process.send_signal
        self._say(world)
        await_port(self._process, self._port)

    def tick(self, world):
        """Yields what happens, until the tick is over or the process is dead."""
        self._say(world)
        for line in self._process.stdout:
            yield (event := json.loads(line))
            if event["event"] == "ticked":
                return

    def post(self, path, body):
        """False if it is to be sent again later."""
        status, reply = self.ask("POST", path, body)
        if status not in (200, 503):
            raise RuntimeError(f"{path}: HTTP {status}: {reply[:300]}")
        return status == 200

    def ask(self, method, path, body=None):
        with closing(connect(self._port)) as connection:
            return call(connection, method, path, body)

    def limit_files(self, size_bytes):
        """The kernel then refuses any write of this process past that place in a file. None lifts it."""
        limits = (resource.RLIM_INFINITY if size_bytes is None else size_bytes, resource.RLIM_INFINITY)
        resource.prlimit(self._process.pid, resource.RLIMIT_FSIZE, limits)

    def memory_mb(self):
        """Resident now, and at most since it started."""
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return [int(status.split(f"{key}:")[1].split()[0]) * 1024 / 1e6 for key in ("VmRSS", "VmHWM")]

    def handles(self):
        process = psutil.Process(self._process.pid)
        return process.num_fds() + process.num_threads()

    def stop(self):
        self._process.terminate()
        self._process.communicate()
        self._log.wait()

    def _say(self, world):
        print(json.dumps(world, default=datetime.isoformat), file=self._process.stdin, flush=True)
