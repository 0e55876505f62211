"""One scripted history gives the same decisions live, in simulation and in a dry run."""

import math
from datetime import timedelta

import pytest

from roigate.domain.calendar import ORIGIN
from roigate.simulation.policies.replay import Scenario, replay
from roigate_policies.registry import built_in
from tests.site import DAY, model_table

WINDOWS, DELAY = 60, 1
PROMOTE = '[models.demand.promote]\ncommand = ["true"]\n'


class History:
    """Calm, then drift, then a return to the start. Windows and versions also differ by themselves."""

    windows = WINDOWS

    def rows(self, window):
        return 200.0

    def loss(self, trained_at, window):
        def concept(time):
            return 0.0 if time < 15 or time > 45 else (time - 15) / 6

        drift = abs(concept(window) - concept(trained_at - 1 - DELAY))
        return round(40 + 3 * math.sin(window) + math.cos(3 * trained_at) + 25 * drift, 3)


def live(site, folder, policy, run, dry_run=False):
    """Feed the daemon's loop what the simulation showed. Returns when it retrained and what served."""
    folder.mkdir()
    text = model_table(policy=policy, more=f'label_delay = "{DELAY}d"', train="extra_usd = 56") + PROMOTE
    # Scoring is free here, as in the simulation, and the shadow losses come as records.
    text += '[models.demand.score]\ncommand = ["true"]\nusd_per_ram_hour = 0\n'
    s = site(text, folder=folder, dry_run=dry_run, now=ORIGIN)
    s.workers.at_once, s.workers.actual_usd = "succeeded", s.workers.expected_usd
    s.deploy("first")
    names, served = {0: "first"}, [0]
    for window in range(1, WINDOWS):
        s.now = ORIGIN + window * DAY
        if (known := window - 1 - DELAY) >= 0:
            shown = {names[each]: History().loss(each, known) for each in (served[known], *run.scored[known])}
            s.report(shown, names[served[known]], ORIGIN + known * DAY + timedelta(hours=1))
        s.tick()
        if dry_run and s.last().retrain:
            return [window], s.workers.launched
        names.update((window, job.version) for job in s.workers.of("train") if job.created_at == s.now)
        served.append(next(at for at, name in names.items() if name == s.status().serving))
    return sorted(names)[1:], served


@pytest.mark.parametrize("policy", ["default", "roi-trend", "periodic:every=7"])
def test_live_simulation_and_dry_run_agree(site, tmp_path, policy):
    scenario = Scenario(loss_value=2.5, retrain_usd=60.0, label_delay=DELAY)
    run = replay(History(), built_in(policy).propose, scenario)
    assert len(run.retrains) >= 3
    assert live(site, tmp_path / "live", policy, run) == (run.retrains, run.served)
    assert live(site, tmp_path / "dry", policy, run, dry_run=True) == (run.retrains[:1], [])
