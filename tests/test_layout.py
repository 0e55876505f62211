"""The rules of the source's layout that import-linter cannot state."""

import re
import subprocess
import sys
from collections import Counter

from tests.conftest import ROOT

MODULES = [path for root in ("controller", "policies", "pricing") for path in (ROOT / root).rglob("*.py")]


def test_no_two_classes_share_a_name():
    names = Counter(name for path in MODULES for name in re.findall(r"^class (\w+)", path.read_text(), re.M))
    assert len(names) > 100
    assert [name for name, count in names.items() if count > 1] == []


def test_no_folder_is_crowded():
    sizes = Counter(path.parent for path in MODULES if path.name != "__init__.py")
    assert [
        folder for folder, size in sizes.items() if size > 21 and folder.name not in ("cli", "versions")
    ] == []


def test_two_threads_cannot_deadlock_on_the_first_import_of_a_package():
    """Python locks a module before its package, and an `__init__` that imports that module does the reverse.

    So such a package is loaded before the daemon's threads start, or its own modules are reached through it.
    """
    code = "import sys, roigate.daemon.server, roigate.wiring.validate; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True, text=True).stdout
    sources, unsafe = {path: path.read_text() for path in MODULES}, []
    for folder in (path.parent for path in MODULES if path.name == "__init__.py"):
        package = ".".join(folder.relative_to(ROOT).parts[1:])
        parts = {path: re.findall(rf"from {package}\.(\w+)", text) for path, text in sources.items()}
        inside = {part for path in MODULES if folder in path.parents for part in parts[path]}
        outside = {part for path in MODULES if folder not in path.parents for part in parts[path]}
        if parts[folder / "__init__.py"] and inside & outside and package not in loaded.split():
            unsafe.append(package)
    assert unsafe == []
