"""Kill the daemon twenty times under load, and count the acknowledged records lost or doubled."""

import tempfile
from pathlib import Path

from tests.daemon.server import kill_under_load

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(kill_under_load(Path(folder), kills=20, rows=1000))
