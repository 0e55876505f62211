from datetime import timedelta

import pytest

from roigate.config.load import load_config
from roigate.domain.errors import InputError


@pytest.fixture
def load(tmp_path):
    def write_and_load(text, encoding="utf-8"):
        (tmp_path / "roigate.toml").write_text(text, encoding=encoding, newline="")
        return load_config(tmp_path / "roigate.toml")

    return write_and_load


def test_defaults_fill_each_model_and_variables_override_the_file(load, monkeypatch):
    monkeypatch.setenv("ROIGATE_BUDGET__MONTHLY_USD", "250")
    monkeypatch.setenv("ROIGATE_MODELS__EU_DEMAND__LOSS_VALUE", "0.7")
    monkeypatch.setenv("ROIGATE_MODEL", "set for a train command that calls roigate itself")
    monkeypatch.setenv("ROIGATE_SERVICE_HOST", "set by Kubernetes")
    config = load("""
        budget = {monthly_usd = 900, max_workers = 7}
        [defaults]
        window = "6h"
        loss_value = 3
        train = {command = ["train"], memory_gib = 8}
        [models.EU-demand]
        train = {memory_gib = 32}
        [models.fraud]
    """)
    demand, fraud = config.models.values()
    assert (config.budget.monthly_usd, config.budget.max_workers, config.dry_run) == (250, 7, True)
    assert (demand.loss_value, demand.train.memory_gib, demand.train.command) == (0.7, 32, ("train",))
    assert (fraud.loss_value, fraud.train.memory_gib, fraud.window) == (3, 8, timedelta(hours=6))


def test_a_price_with_no_command_is_the_price_of_an_outside_pipeline(load):
    assert load("[models.a.train]\nextra_usd = 40").models["a"].train.launcher == "external"


def test_a_file_saved_on_windows_reads_the_same(load):
    assert load('tick = "5m"\r\n', encoding="utf-8-sig").tick == timedelta(minutes=5)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("dryrun = false", "dryrun: unknown key; did you mean dry_run?"),
        ("[models.a]\nlos_value = 1", "models.a.los_value: unknown key; did you mean loss_value?"),
        ("[models.a.train]\ncomand = ['x']", "models.a.train.comand: unknown key; did you mean command?"),
        ("[defaults]\nwindo = '1d'\n[models.a]", "defaults.windo: unknown key; did you mean window?"),
        ("[defaults]\nwindo = '1d'", "defaults.windo: unknown key; did you mean window?"),
        ("[models.a]\nwindow = 7", "models.a.window: '7' is not a duration"),
        ("[models.a]\nmax_age = '3M'", "models.a.max_age: '3M' is not a duration"),
        ("[models.a]\nloss = 'mae'", "models.a.loss: there is no loss 'mae'; choose one of absolute"),
        ("[models.a]\nloss_value = -2", "models.a.loss_value"),
        ("[models.a]\nloss_value = true", "must be a number"),
        ("[budget]\nmonthly_usd = nan", "budget.monthly_usd"),
        ("[models.a]\nschedule = 'weekly'", "is not cron text"),
        ("[models.a]\nmax_age = '1d'\nmin_interval = '2d'", "both cannot hold"),
        ("[models.a.train]\ncommand = 'python train.py'", "should be a list"),
        ("[models.a.train]\nmemory_gib = 4", "needs a command"),
        ("listen = '8750'", "listen: write an address and a port"),
        ("retention = '7d'", "at least 62d"),
        ("models = 3", "models: should be a table"),
        ("tick = \n", "line 1"),
        ("a = " + "[" * 5000, "not valid TOML"),
    ],
    ids=lambda value: value[:30],
)
def test_a_fault_is_named_with_its_file_and_key(load, text, said):
    with pytest.raises(InputError) as caught:
        load(text)
    assert "roigate.toml" in str(caught.value)
    assert said in str(caught.value)


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("ROIGATE_BUDGET_MONTHLY_USD", "5", "did you mean ROIGATE_BUDGET__MONTHLY_USD?"),
        ("ROIGATE_DRYRUN", "true", "did you mean ROIGATE_DRY_RUN?"),
        ("ROIGATE_BUDGET__MONTHLY", "5", "ROIGATE_BUDGET__MONTHLY: unknown key; did you mean monthly_usd?"),
        ("ROIGATE_DRY_RUN", "perhaps", "ROIGATE_DRY_RUN: should be a valid boolean"),
        ("ROIGATE_MODELS__B__LOSS_VALUE", "5", "names no model"),
    ],
)
def test_a_wrong_variable_is_never_ignored(load, monkeypatch, name, value, said):
    monkeypatch.setenv(name, value)
    with pytest.raises(InputError) as caught:
        load("[models.a]")
    assert said in str(caught.value)
