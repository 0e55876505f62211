"""Damaged files and configs give a result or an InputError, and nothing else."""

import gzip
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roigate.config.load import load_config
from roigate.domain.errors import InputError
from roigate.tables.read import read_columns
from tests.conftest import ROOT

CSV = b'id,time,label\n"a",2026-03-02T10:00:00Z,2.5\nb,02/13/2026 3 PM,"1,234.5"\nc,1772445600,7\n'
JSON_LINES = b'{"id": "a", "time": "2026-03-02", "label": 2.5}\n{"id": 7, "label": {"a": [3]}}\n'
FILES = [
    CSV,
    JSON_LINES,
    b'[{"id": "a", "label": 2.5}, {"id": "b", "label": 3}]',
    gzip.compress(CSV, mtime=0),
]
MARKS = st.sampled_from(
    [*(bytes([each]) for each in b"\"',;\n\r\0\1\2{}[]#\\=.\xff"), b"", b"1e999", b"PAR1"]
)


@st.composite
def damaged(draw, content):
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(content)))
        content = content[:at] + draw(MARKS) + content[at + draw(st.integers(0, 4)) :]
    return content


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged") / "file"


@given(content=st.sampled_from(FILES).flatmap(damaged))
def test_a_damaged_table(path, content):
    path.write_bytes(content)
    with suppress(InputError):
        read_columns(path)


@given(content=damaged((ROOT / "controller/roigate/cli/starter.toml").read_bytes()))
def test_a_damaged_config(path, content):
    path.write_bytes(content)
    with suppress(InputError):
        load_config(path)
