"""Importing this keeps the spend files of tests and benchmarks out of the real user's state folder."""

import atexit
import os
import tempfile

_FOLDER = tempfile.TemporaryDirectory(prefix="roigate-state-")
atexit.register(_FOLDER.cleanup)
os.environ["XDG_STATE_HOME"] = _FOLDER.name
