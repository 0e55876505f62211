"""Gives every option of every command, and every key of the config, each of a list of odd values.

    python -m tests.fuzz.odd_values [--sample N] [--only TEXT]

It prints each case that ends in an unexpected error, passes a cap, or is refused and yet changes the ledger.
"""

import argparse
import gc
import importlib
import json
import os
import pkgutil
import random
import re
import resource
import shutil
import signal
import socket
import sqlite3
import sys
import tempfile
import traceback
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import typer.main

import roigate
from roigate.cli.gate import SKIP
from roigate.cli.main import main, make_cli
from roigate.config.load import table_in
from roigate.config.schema import Config
from roigate.demo.offline import stay_offline
from roigate.domain.settings.job import JobSettings
from roigate.launchers.local.settings import LocalSettings
from roigate.launchers.registry import BUILT_INS
from roigate.sources.registry import BUILT_IN
from tests.ledger.accidents import forget_use

CPU_SECONDS, WALL_SECONDS, MEMORY_BYTES = 20, 120, 2 * 2**30
NUMBERS = ("0", "-1", "nan", "inf", "1e308", "1e-320", "999999999", "9" * 30)
TEXTS = ("", ".", "\udcff", "x" * 5_000, "~nobody-here/x", "roigate.toml/x", "noise.bin", "36500d", "%{['\n")
SETTINGS = (
    *("0", "-1", "nan", "1e15", "1e-320", "9223372036854775807", "9" * 400, "true", "2026-03-02", "{}"),
    *('""', '"\\u0000"', '"~nobody-here/x"', '"noise.bin"', '"1ms"', '"36500d"', '"%{[\'\\n"', '[""]'),
)
TABLE = "--data table.csv --target y --first-rows 20"
COMMANDS = (
    *("status", "init", "check", "tick", "explain m", "retrain m", "pause", "resume", "rollback m"),
    *("audit", "savings", "gate m", "score m", "test-alert", "backup copy.db", "restore"),
    *("policy list", "policy new mine", "policy check never", "ingest m --losses losses.csv", "reconcile"),
    *("price --instance-type m5.large", "price --memory-gib 8", "paper --data table.csv --target y"),
    "simulate --trace trace.csv --loss-value 2 --retrain-cost 5 --policy never",
    f"simulate {TABLE} --window 20 --loss-value 2 --policy never --jobs 1",
    f"sweep {TABLE} --interval 20 --strategy batch --loss-value 2 --jobs 1",
    f"evaluate {TABLE} --interval 20",
)
CONFIG = {
    "models.m.loss_value": "2.5",
    "models.m.schedule": '"@weekly"',
    "models.m.train.command": '["true"]',
    "models.m.score.command": '["true"]',
    "models.cloud.loss_value": "2.5",
    "models.cloud.train.command": '["true"]',
    "models.cloud.train.launcher": '"ec2"',
    "aws.prices": '"builtin"',
}
AFTER_A_SETTING = ("retrain m", "retrain cloud", "tick", "status m", "explain m", "gate m", "audit", "check")


class Case(NamedTuple):
    commands: list[list[str]]
    """Run in turn, until one is refused."""
    settings: dict[str, str]

    def __str__(self):
        return ascii(
            [f"{key} = {value[:30]}" for key, value in self.settings.items()]
            or " ".join(word[:30] for word in self.commands[0])
        )


def option_cases():
    """An option that commands share is tried on the first of them."""
    owners = {}
    for line in COMMANDS:
        words, command = line.split(), typer.main.get_command(make_cli())
        depth = 2 if words[0] == "policy" else 1
        for word in words[:depth]:
            command = command.commands[word]
        for parameter in command.params:
            name = parameter.opts[0]
            owner = owners.setdefault((name, parameter.help), words[0]) if name[0] == "-" else words[0]
            if owner == words[0] and not getattr(parameter, "is_flag", False):
                start = [*words, "--json", name] if name[0] == "-" else [*words[:depth], "--json", "--"]
                yield from (Case([[*start, value]], {}) for value in (*NUMBERS, *TEXTS))


def setting_cases(table=Config, prefix=""):
    tables = [each.settings for each in BUILT_INS.values()] if table is JobSettings else [table]
    for name, field in {name: field for each in tables for name, field in each.model_fields.items()}.items():
        key = prefix + name
        if key == "sources":
            for source in BUILT_IN.values():
                yield from setting_cases(source.settings, "sources.m.")
        elif inner := table_in(field.annotation):
            yield from setting_cases(inner, f"{key}.m." if name == "models" else f"{key}.")
        elif (".score." not in key or name == "rows") and ".prices_format." not in key:
            commands = [line.split() for line in AFTER_A_SETTING]
            keys = {key, key.replace("models.m.train", "models.cloud.train")}
            if table is JobSettings and name not in table.model_fields:
                keys = {key} if name in LocalSettings.model_fields else keys - {key}
            yield from (Case(commands, dict.fromkeys(sorted(keys), value)) for value in SETTINGS)


def furnish(folder):
    """A config, a ledger with a few weeks of evidence, and a file for each reader."""
    days = [datetime.now(UTC) - timedelta(days=ago) for ago in range(20, 0, -1)]
    files = {
        "losses.csv": ["time,version,rows,loss"]
        + [f"{day:%Y-%m-%d},v{at // 7},50,{30 + at % 7}" for at, day in enumerate(days)],
        "table.csv": ["x,z,y"] + [f"{at % 7},{at % 5},{at % 7 + at / 9:.3f}" for at in range(120)],
        "trace.csv": ["trained_at,window,rows,loss"]
        + [f"{made},{at},50,{3 + at - made}" for made in range(6) for at in range(made, 6)],
    }
    for name, lines in files.items():
        (folder / name).write_text("\n".join(lines))
    (folder / "noise.bin").write_bytes(random.Random(7).randbytes(5_000))
    _configure(folder, {})
    result = _run(folder, [["ingest", "m", "--losses", "losses.csv"], ["tick"]])
    assert result == (0, ""), result
    # Each case runs on a copy, which would otherwise be dormant.
    forget_use(folder / "roigate.toml")


def outcome_of(case, template):
    """`taken`, `refused`, or the fault."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(template, Path(scratch, "site"))
        _configure(folder, case.settings)
        status, stack = _run(folder, case.commands)
        if status not in (0, 1, 2) or stack:
            return f"status {status}: {' | '.join(line.strip() for line in stack.splitlines()[-5:])[-400:]}"
        if status == 2 and not case.settings and _contents(folder) != _contents(template):
            return "it was refused, and yet the ledger changed"
        return "refused" if status == 2 else "taken"


def _configure(folder, settings):
    (folder / "roigate.toml").write_text("".join(f"{k} = {v}\n" for k, v in (CONFIG | settings).items()))


def _contents(folder):
    with closing(sqlite3.connect(folder / "roigate.db")) as database:
        return list(database.iterdump())


def _run(folder, commands):
    """In a fork, which spares the imports. Returns the last exit status, and any traceback."""
    with tempfile.TemporaryFile("w+", errors="replace") as errors:
        if not (child := os.fork()):
            status = 70
            try:
                os.chdir(folder)
                for descriptor in (0, 1):
                    os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
                os.dup2(errors.fileno(), 2)
                resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES,) * 2)
                resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS,) * 2)
                signal.alarm(WALL_SECONDS)
                status = _in_turn(commands)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(status)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        errors.seek(0)
        found = re.search(r"(?s)(Traceback|error: unexpected).*", errors.read())
        return status, found[0] if found else ""


def _in_turn(commands):
    status = 0
    for words in commands:
        sys.argv = ["roigate", *words]
        try:
            main()
        except SystemExit as end:
            status = end.code or 0
        if status == 2:
            break
    return 0 if status == SKIP else status


def sweep(sample, only):
    # Each case is a fork, so what is imported here is imported once. Spark is an extra, and may be absent.
    unused = ("migrations.", "learners.", "dashboard", "daemon", "engines.spark")
    for module in pkgutil.walk_packages(roigate.__path__, "roigate."):
        if not any(part in module.name for part in unused):
            importlib.import_module(module.name)
    importlib.import_module("sqlalchemy.dialects.sqlite")
    Config.model_validate({"models": {"m": {}}})
    gc.freeze()
    cases = [case for case in (*option_cases(), *setting_cases()) if only in str(case)]
    cases = random.Random(7).sample(cases, min(sample, len(cases)))
    # A port that is ours and takes no call stands in for AWS.
    with tempfile.TemporaryDirectory() as template, socket.socket() as nobody:
        nobody.bind(("127.0.0.1", 0))
        os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{nobody.getsockname()[1]}"
        stay_offline()
        furnish(Path(template))
        counts = dict.fromkeys(("taken", "refused", "faults"), 0)
        for case in cases:
            if (outcome := outcome_of(case, Path(template))) not in counts:
                print(f"{case}: {outcome!a}", flush=True)
            counts[outcome if outcome in counts else "faults"] += 1
    print(json.dumps(counts))
    return counts["faults"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", type=int, default=sys.maxsize)
    parser.add_argument("--only", default="")
    sys.exit(bool(sweep(**vars(parser.parse_args()))))
