"""What happens to ledgers by mistake, on either database."""

import shutil
import subprocess
from pathlib import Path

from roigate.config.load import load_config
from roigate.ledger.admin import fencing
from roigate.ledger.schema.control import facts
from roigate.wiring.ledger import open_ledger
from tests.ledger.databases import run_sql
from tests.postgres import find_programs


def file_of(state):
    return Path(state.removeprefix("sqlite:///")) if state.startswith("sqlite") else None


def lose(state):
    """As `rm roigate.db*` does, or dropping every table."""
    if file := file_of(state):
        for each in file.parent.glob(f"{file.name}*"):
            each.unlink()
    else:
        run_sql(state, "DROP SCHEMA public CASCADE; CREATE SCHEMA public")


def dump(state):
    """Of a ledger that nothing has open."""
    file = file_of(state)
    return file.read_bytes() if file else subprocess.check_output([find_programs() / "pg_dump", state])


def put_back(state, dumped):
    """A SQLite file keeps its inode, as with `cp`."""
    if file := file_of(state):
        file.write_bytes(dumped)
    else:
        lose(state)
        subprocess.check_output([find_programs() / "psql", state], input=dumped)


def copy_over(source, target):
    """As `cp -a source/. target` does."""
    shutil.copytree(source, target, dirs_exist_ok=True)


def lose_spend_files(ledger):
    for path in ledger.spend_files.paths(ledger.url):
        if path.exists():
            path.unlink()


def forget_use(config_path):
    """Make a template of an installation: each copy of it can then decide."""
    with open_ledger(load_config(config_path)) as ledger:
        with ledger.write() as tx:
            tx.connection.execute(facts.delete().where(facts.c.name == fencing.HOME))
        lose_spend_files(ledger)
