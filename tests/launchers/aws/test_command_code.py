"""Which files are a command's code."""

import pytest

from roigate.domain.errors import InputError
from roigate.launchers.aws.bundle import Bundler

CLUTTER = {
    "labels.csv": "id,label",
    "kaggle.json": '{"key": "0123456789abcdef"}',
    "config.yaml": "db: postgresql://app:hunter2@db/prod",
    "env.sh": "export HF_TOKEN=hf_abcdefghijklmnop",
    "scratch.py": "import labels",
    "unused/__init__.py": "",
}
PACKAGE = {"ml/__init__.py": "from . import base", "ml/base.py": "", "ml/train.py": "from .io.read import x"}
PACKAGE |= {"ml/io/read.py": "from ..base import *"}


@pytest.fixture
def bundle(tmp_path):
    def make(command, files, more=()):
        for name, text in (CLUTTER | files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return Bundler(tmp_path, (), (), ()).for_command(command.split(" ", 2), more)

    return make


@pytest.mark.parametrize(
    ("command", "files"),
    [
        (
            "python train.py",
            {"train.py": "import numpy, a\ndef f():\n import b", "a.py": "import train", "b.py": ""},
        ),
        ("python -u jobs/train.py", {"jobs/train.py": "import near", "jobs/near.py": ""}),
        ("python -m ml.train", PACKAGE),
        ("python -m ml", PACKAGE | {"ml/__main__.py": "from ml import train"}),
        ("python -c import ml.train; ml.train.go()", PACKAGE),
        ("python app", {"app/__main__.py": "import part", "app/part.py": ""}),
        ("python t.py", {"t.py": "import sys, far\nsys.path.insert(0, f'{here}/lib')", "lib/far.py": ""}),
        ("python t.py", {"t.py": "import_module(f'nets.{name}')", "nets/a.py": "", "nets/b.py": ""}),
        ("python t.py", {"t.py": "run(['python', 'prep.py'])", "prep.py": "import a", "a.py": ""}),
        ("python t.py", {"t.py": "from a import (\n  x,\n)\nnewer $ syntax", "a.py": ""}),
        ("sh -c cd jobs && python train.py", {"jobs/train.py": "import near", "jobs/near.py": ""}),
        ("./run", {"run": '#!/bin/sh\n# scratch.py\npython "$(dirname "$0")/t.py"', "t.py": ""}),
        ("bash run.sh", {"run.sh": "PYTHONPATH=lib python -m fit\n. ./env.sh", "lib/fit.py": ""}),
        ("make train", {"Makefile": "train:\n\tpython t.py labels.csv", "t.py": ""}),
        ("Rscript fit.R", {"fit.R": 'source("util.R"); read.csv("labels.csv")', "util.R": ""}),
        ("uv run t.py", {"t.py": "", "pyproject.toml": "", "uv.lock": ""}),
        (
            "true",
            {
                "requirements.txt": "numpy\n-r r/a.txt\nw/x.whl",
                "r/a.txt": "-c b.txt",
                "r/b.txt": "",
                "w/x.whl": "",
            },
        ),
        (
            "true",
            {
                "requirements.txt": "-e ./own",
                "own/setup.py": "",
                "own/src/p/__init__.py": "",
                "own/src/p/m.py": "",
            },
        ),
    ],
)
def test_the_code_that_it_runs_is_sent_and_nothing_else(bundle, command, files):
    assert sorted(bundle(command, files).files) == sorted(files)


def test_what_it_names_beside_code_is_reported_and_sent_only_when_asked_for(bundle):
    files = {"t.py": "import credentials\nopen('config.yaml')", "credentials.py": ""}
    assert bundle("python t.py labels.csv", files).unsent == ("config.yaml", "credentials.py", "labels.csv")
    asked = bundle("python t.py labels.csv", files, ["*.csv", "./config.yaml"])
    assert ([*asked.files], asked.unsent) == (["config.yaml", "labels.csv", "t.py"], ("credentials.py",))


def test_nothing_outside_the_folder_is_sent_and_odd_words_are_passed_over(bundle, tmp_path):
    (tmp_path.parent / "outside.py").write_text("")
    files = {"t.py": f"from ... import outside\n'../outside.py', '{tmp_path.parent}/outside.py', 'a\\0.py'"}
    assert [*bundle(f"python t.py {'x' * 5_000}", files).files] == ["t.py"]


@pytest.mark.parametrize(("name", "said"), [("lables.csv", "matches nothing"), ("../x", "is not in")])
def test_a_source_that_is_not_there_is_refused(bundle, name, said):
    with pytest.raises(InputError, match=said):
        bundle("true", {}, [name])
