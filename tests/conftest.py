"""Every test gets fake AWS keys, no metadata service, no socket off loopback, and seeded property tests."""

import compileall
import gc
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

import tests.state_home  # noqa: F401
from roigate.cli.main import COLLECT_AFTER_OBJECTS

for name in [name for name in os.environ if name.startswith(("AWS_", "ROIGATE_", "PYTHONUNBUFFERED"))]:
    del os.environ[name]
os.environ.update(
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    KUBECONFIG=os.devnull,
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    MOTO_EC2_ENABLE_INSTANCE_TYPE_VALIDATION="true",
    MOTO_ENABLE_AMI_VALIDATION="true",
    PYTHONPATH=str(Path(__file__).with_name("offline")),
    SAM_CLI_TELEMETRY="0",
    OMP_NUM_THREADS="1",
    OPENBLAS_NUM_THREADS="1",
)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=50,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
# Hypothesis also draws the literals of whichever modules are loaded, so examples would vary with test order.
mock.patch.object(providers, "is_local_module_file", lambda _: False).start()

pytest_plugins = ["tests.browser", "tests.postgres"]

ROOT = Path(__file__).parent.parent


def pytest_configure(config):
    gc.set_threshold(COLLECT_AFTER_OBJECTS)  # As in roigate's own processes.
    # As an install does. Under PYTHONDONTWRITEBYTECODE, each process that a test starts would compile anew.
    if not hasattr(config, "workerinput"):
        for folder in ("controller", "policies", "pricing", "tests"):
            compileall.compile_dir(ROOT / folder, quiet=2)


def pytest_collection_finish():
    """The collector need not walk the modules and tests again."""
    gc.freeze()


@pytest.fixture(autouse=True)
def no_setting_is_left_behind():
    """A ROIGATE_ variable overrides every later config, so the test that leaves one is the one to fail."""

    def variables():
        return {name for name in os.environ if name.startswith("ROIGATE_")}

    before = variables()
    yield
    left = variables() - before
    for name in left:
        del os.environ[name]
    assert not left, f"the test left {left} in the environment"


@pytest.fixture(scope="session")
def shared():
    """The folder of recorded streams and prices, which belong to others and are kept outside the project."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("the recorded data is not in ../shared")
    return folder


@pytest.fixture
def roigate(tmp_path):
    """Run the real command in the test's own folder, and insist on its exit status."""

    def run(*arguments, status=0, env=None):
        done = subprocess.run(
            [sys.executable, "-m", "roigate", *map(str, arguments)],
            cwd=tmp_path,
            env={**os.environ, **(env or {})},
            capture_output=True,
            text=True,
        )
        assert "Traceback" not in done.stderr and "a fault in roigate" not in done.stderr, done.stderr
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


@pytest.fixture
def site(tmp_path):
    """Makes installations in the test's folder, and closes them afterwards."""
    from tests.site import Site

    made = []

    def make(text, **options):
        made.append(Site(options.pop("folder", tmp_path), text, **options))
        return made[-1]

    yield make
    for each in made:
        each.close()
