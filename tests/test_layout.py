"""The rules of the source's layout that import-linter cannot state."""

import re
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
