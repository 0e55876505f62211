"""Each launcher has its own keys, and declares what it needs."""

from dataclasses import replace
from datetime import timedelta

import pytest

from roigate.config.load import load_config
from roigate.domain.errors import InputError
from roigate.launchers.local.settings import LocalSettings
from tests.site import model_table


@pytest.fixture
def load(tmp_path):
    def write_and_load(text):
        (tmp_path / "roigate.toml").write_text(text)
        return load_config(tmp_path / "roigate.toml")

    return write_and_load


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            '[models.a.train]\ncommand = ["x"]\nimage = "i"',
            "models.a.train.image: the local launcher has no such",
        ),
        ('[models.a.score]\ncommand = ["x"]\nretries = 2', 'remove it, or set launcher = "ec2"'),
        ('[models.a.train]\nextra_usd = 4\npipeline = "p"', "the external launcher has no such key"),
        ('[models.a.train]\nlauncher = "ec2"\ncommand = ["x"]\nimag = "i"', "did you mean image?"),
        ('[models.a.train]\ncommand = ["x"]\nrows = 9', "models.a.train.rows: unknown key"),
        (
            '[defaults.train]\ncommand = ["x"]\nimage = "i"\n[models.a]',
            "defaults.train.image: the local launcher",
        ),
        (
            '[models.a.train]\nlauncher = "k8"',
            "there is no launcher 'k8'; choose one of local, ec2, sagemaker",
        ),
        ('[defaults.train]\nlauncher = "k8"\n[models.a]', "there is no launcher 'k8'"),
        ("[models.a.score]\nextra_usd = 4", "score cannot be external"),
    ],
)
def test_a_key_that_the_launcher_would_ignore_is_an_error(load, text, said):
    with pytest.raises(InputError) as caught:
        load(text)
    assert said in str(caught.value)


def test_a_default_applies_only_where_its_key_is_known(load):
    cloud, here = load("""
        [defaults.train]
        command = ["x"]
        image = "trainer:3"
        usd_per_ram_hour = 0.25
        [models.cloud.train]
        launcher = "ec2"
        [models.here]
    """).models.values()
    assert (cloud.train.image, here.train.usd_per_ram_hour) == ("trainer:3", 0.25)
    assert not hasattr(here.train, "image")


def test_a_score_job_has_its_launchers_keys_and_its_own_timeout(load):
    score = load('[models.a.score]\nlauncher = "ec2"\ncommand = ["x"]\nrows = 70').models["a"].score
    assert (score.rows, score.retries, score.timeout) == (70, 5, timedelta(minutes=30))


def test_a_variable_sets_a_launchers_own_key(load, monkeypatch):
    monkeypatch.setenv("ROIGATE_MODELS__A__TRAIN__PYTHON", "3.12")
    monkeypatch.setenv("ROIGATE_MODELS__A__TRAIN__INSTANCE_TYPES", '["g5.*"]')
    train = load('[models.a.train]\nlauncher = "ec2"\ncommand = ["x"]').models["a"].train
    assert (train.python, train.instance_types) == ("3.12", ("g5.*",))


def test_a_plugin_that_is_billed_needs_a_budget(load, batch_installed):
    text = 'dry_run = false\n[models.a.train]\nlauncher = "batch"\nusd_per_minute = 0.02\n'
    with pytest.raises(InputError, match="monthly_usd must be set before roigate launches anything on batch"):
        load(text)
    assert load(f"{text}[budget]\nmonthly_usd = 70").models["a"].train.usd_per_minute == 0.02


def test_a_job_stored_with_every_launchers_keys_is_read_back(site):
    made = site(model_table(policy="never", more='max_age = "1d"', train="memory_gib = 6"))
    (job,) = made.tick(timedelta(days=2)).opened
    stored = replace(job, settings={**job.settings, "retries": 5, "markets": ["spot"], "parameters": {}})
    assert LocalSettings.of(stored).memory_gib == 6
