"""These tests need programs that `make test-integration` installs in `.integration`. None of them skips."""

import pytest

from tests.conftest import ROOT


@pytest.fixture(scope="session")
def installed():
    folder = ROOT / ".integration"
    assert folder.is_dir(), "run `make test-integration`, which installs what these tests need"
    return folder
