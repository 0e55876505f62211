"""Two years of bike rentals through the running daemon, over HTTP, with a real train script."""

import json
import runpy
import sys
from datetime import UTC, datetime, timedelta

import httpx
import numpy as np
import pytest

from roigate.config.load import load_config
from roigate.daemon.loop import Loop
from roigate.daemon.server import Daemon
from roigate.demo.clock import FastClock, wait_until_quiet
from roigate.operations.requests import request_retrain
from roigate.operations.status import fleet_status
from roigate.wiring.app import App
from tests.conftest import ROOT

WEEK = timedelta(weeks=1)
FIRST, WEEKS = datetime(2011, 1, 31, tzinfo=UTC), 99


def replay(folder, data, price_usd):
    """Serve each week with the newest version, and report its loss beside the one before it."""
    folder.mkdir()
    command = json.dumps([sys.executable, str(ROOT / "examples/ridge/train.py"), str(data)])
    (folder / "roigate.toml").write_text(f"""
        dry_run = false
        listen = "127.0.0.1:0"
        tick = "30ms"
        retention = "800d"
        [models.bikes]
        loss_value = 0.05
        window = "1w"
        policy = "roi-trend"
        [models.bikes.train]
        command = {command}
        extra_usd = {price_usd}
    """)
    ridge = runpy.run_path(ROOT / "examples/ridge/model.py")
    times, features, targets = ridge["read"](str(data))
    weeks = np.array([(time - FIRST) // WEEK for time in times])
    clock = FastClock(FIRST)
    loop = Loop(App(load_config(folder / "roigate.toml"), clock()), clock)
    request_retrain(loop.app, "bikes", clock())
    with Daemon(loop) as daemon, httpx.Client(base_url=daemon.url, trust_env=False) as client:
        for week in range(WEEKS):
            wait_until_quiet(loop)
            with loop.app.ledger.read() as tx:
                versions = tx.versions.recent("bikes", 2)
            x, y = features[weeks == week], targets[weeks == week]
            records = [
                {
                    "time": (FIRST + week * WEEK).isoformat(),
                    "version": version.name,
                    "rows": len(y),
                    "loss": float(np.abs(ridge["predict"](x, version.artifact) - y).sum()),
                    "shadow": version is not versions[-1],
                }
                for version in versions
            ]
            client.post("/v1/models/bikes/losses", json=records).raise_for_status()
            clock.jump_to(FIRST + (week + 1) * WEEK)
        wait_until_quiet(loop)
        assert client.get("/healthz").json()["role"] == "leader"
        with loop.app.ledger.read() as tx:
            jobs = tx.jobs.all("bikes")
        return jobs, fleet_status(loop.app, clock(), "bikes").models[0].returns


@pytest.mark.long
@pytest.mark.timeout(900)
def test_workers_run_and_a_dearer_price_buys_fewer(shared, tmp_path):
    data = shared / "streams/bike_sharing.csv.gz"
    jobs, returns = replay(tmp_path / "cheap", data, 20)
    dear_jobs, dear_returns = replay(tmp_path / "dear", data, 2000)
    print(f"{len(jobs)} launches at $20, {len(dear_jobs)} at $2,000")
    print("ROI_T at $20:", [each.roi and round(each.roi, 1) for each in returns.episodes])

    assert all(job.status == "succeeded" and "Trained" in job.outcome.log for job in jobs + dear_jobs)
    assert all(job.outcome.peak_gib > 0.01 and job.cost_usd > 20 for job in jobs)
    assert len(returns.episodes) == len(jobs) - 1 >= 10
    for episode in returns.episodes[:-1]:
        assert episode.roi == episode.gain_usd / episode.cost_usd
    assert min(returns.pooled_roi, dear_returns.pooled_roi) > 1, "at either price, retraining has paid"
    assert len(dear_jobs) <= len(jobs) / 2
