"""On the path of every Python process that a test starts, whichever interpreter it is."""

import os

_FOLDER = os.path.dirname(__file__)  # noqa: PTH120 - pathlib would slow every start
with open(f"{_FOLDER}/../../controller/roigate/demo/offline.py") as _file:  # noqa: PTH123
    exec(_file.read(), _offline := {})
_offline["refuse_other_hosts"]()
