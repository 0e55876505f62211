"""What the manual shows is what the product takes. test_examples.py runs its examples."""

import re
import shlex
import tomllib
from importlib.util import find_spec

import pytest
import typer.main

from roigate.cli.main import make_cli
from roigate.config.load import load_config
from tests.conftest import ROOT
from tests.docs import configuration
from tests.docs.pages import PAGES, blocks

CONTROLLER = ROOT / "controller/roigate"
each_page = pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_every_config_loads(page, tmp_path):
    for text in blocks(page, "toml"):
        if "[project" not in text:
            (tmp_path / "roigate.toml").write_text(text)
            assert load_config(tmp_path / "roigate.toml").model_fields_set


@each_page
def test_every_command_and_option_exists(page):
    text = "\n".join(blocks(page, "sh", "console")).replace("\\\n", " ")
    lines = re.findall(r"^(?:\$ )?(?:\w+=\S+ )*(?:\S*/)?roigate ([^|>&;\n]*)", text, re.MULTILINE)
    for line in lines + re.findall(r"`roigate ([a-z][^`]*)`", page.read_text()):
        command, words = typer.main.get_command(make_cli()), shlex.split(line, comments=True)
        while words and hasattr(command, "commands") and not words[0].startswith("-"):
            assert words[0] in command.commands, line
            command = command.commands[words.pop(0)]
        known = {"--help", *(name for each in command.params for name in (*each.opts, *each.secondary_opts))}
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= known, line


@each_page
def test_every_link_leads_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        name, _, anchor = target.partition("#")
        path = page.parent / name if name else page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), target


@each_page
def test_a_page_needs_nothing_outside_a_clone(page):
    text = page.read_text()
    assert "../shared" not in text
    modules = re.findall(r"python -m (tests(?:\.[a-z_]+)+)(?![.\w])", text)
    assert [name for name in modules if not find_spec(name)] == []


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\]\((docs/[\w-]+\.md)", PAGES["README.md"].read_text()))
    assert linked == {name for name in PAGES if name.startswith("docs/")}


def test_every_benchmark_is_described():
    text = "".join(page.read_text() for page in PAGES.values())
    folder = ROOT / "tests/benchmarks"
    names = [path.parent.name for path in folder.glob("*/__main__.py")]
    names += [path.stem for path in folder.glob("*.py") if '"__main__"' in path.read_text()]
    assert [name for name in names if not re.search(rf"benchmarks\.{name}\b|\| `{name}` \|", text)] == []


def test_the_architecture_names_files_that_exist():
    paths = re.findall(r"`([\w/]+(?:/|\.py))`", PAGES["docs/architecture.md"].read_text())
    assert "control/tick.py" in paths
    assert [path for path in paths if not ((CONTROLLER / path).exists() or (ROOT / path).exists())] == []


def test_the_architecture_has_the_layers_that_are_enforced():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    [layers] = [each["layers"] for each in contracts if each.get("containers") == ["roigate"]]
    enforced = {name: len(layers) - place for place, row in enumerate(layers) for name in row.split(" | ")}
    rows = re.findall(r"^\| (\d) \| (.*?) \|", PAGES["docs/architecture.md"].read_text(), re.MULTILINE)
    shown = {name: int(layer) for layer, cell in rows for name in re.findall(r"`(\w+)(?:/|\.py)`", cell)}
    assert shown == enforced


def test_the_list_of_keys_is_current():
    assert configuration.PAGE.read_text() == configuration.page(), "run: python -m tests.docs.configuration"


def test_every_key_has_a_meaning():
    assert re.findall(r"^\| (`.*`) \|.*\|  \|$", configuration.page(), re.MULTILINE) == []


def test_every_command_is_in_the_manual():
    listed = (ROOT / "docs/operations.md").read_text()
    assert [name for name in typer.main.get_command(make_cli()).commands if f"`{name}" not in listed] == []
