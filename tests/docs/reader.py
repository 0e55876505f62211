"""Someone who types in a page's examples from top to bottom, in one shell and one Python session."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from tests.conftest import ROOT
from tests.docs.pages import examples
from tests.postgres import free_port

NOT_RUN = {
    "pip install ": "it needs a package index",
    "make ": "it installs packages, and `make test` would run this test",
    "sudo ": "it changes the machine, and needs systemd",
    "docker ": "it needs a Docker daemon and a base image",
    "kubectl ": "it needs a cluster; tests/integration applies the manifests to one",
    "python -m tests.benchmarks.": "a benchmark is too slow for a test",
}
"""By how a command begins. Every other one is run."""

_MARK = "@@@ next example"
# `roigate run` would never return, so it is stopped once it says that it is healthy.
_PREAMBLE = """
set -eu -o pipefail
aws() { command aws --endpoint-url "$AWS_ENDPOINT_URL" "$@"; }
roigate() {
    [ "$1" = run ] || { command roigate "$@"; return; }
    env ROIGATE_LISTEN=$LISTEN roigate "$@" &
    curl -sf --retry 60 --retry-delay 1 --retry-all-errors $LISTEN/healthz || { kill $!; return 1; }
    kill $! && wait $!
}
"""


def is_run(line):
    return not line.startswith(tuple(NOT_RUN))


def runnable(example):
    return "".join(filter(is_run, example.code.splitlines(keepends=True)))


class Reader:
    def __init__(self, page, folder):
        self.page, self.folder = page, folder
        self.stand_ins = {}
        """For what a page can only make up, such as an address: the test's own."""
        self.env = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "LISTEN": f"127.0.0.1:{free_port()}",
            "XDG_CACHE_HOME": str(folder / "cache"),
            "no_proxy": "*",
        }
        for name, target in {
            "examples": ROOT / "examples",
            "infra": ROOT / "infra",
            ".venv": sys.prefix,
        }.items():
            (folder / name).symlink_to(target)

    def write(self, name, text):
        (self.folder / name).write_text(text)

    def shell(self, code):
        return self._output(["bash", "-c", _PREAMBLE + code])

    def follow(self, *, compare=True, first=None):
        """Every example must succeed, and print what the page shows. Returns what each one printed."""
        listed = [each for each in examples(self.page) if runnable(each).strip()][:first]
        outputs = {}
        for language, separator, run in (
            ("sh", f"echo {shlex.quote(_MARK)}\n", self.shell),
            ("python", f"print({_MARK!r})\n", lambda code: self._output([sys.executable, "-c", code])),
        ):
            if own := {place: each for place, each in enumerate(listed) if each.language == language}:
                printed = run(separator.join(self._local(runnable(each)) for each in own.values()))
                outputs |= dict(zip(own, printed.split(f"{_MARK}\n"), strict=True))
        for place, each in enumerate(listed if compare else ()):
            assert each.shown in outputs[place], f"{each.code}\nprints:\n{outputs[place]}"
        return [outputs[place] for place in range(len(listed))]

    def _local(self, code):
        for theirs, ours in self.stand_ins.items():
            code = code.replace(theirs, ours)
        # curl and libpq are not held to loopback as Python is, and a real daemon may be at the usual port.
        for address in re.findall(r"\w+://(?:\w+@)?([^/\s\"']+)", code):
            assert address.startswith("127.0.0.1:") and address in str(self.stand_ins.values()), address
        return code

    def _output(self, command):
        done = subprocess.run(
            command,
            cwd=self.folder,
            env=os.environ | self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0 and "Traceback" not in done.stderr, done.stdout + done.stderr
        return done.stdout
