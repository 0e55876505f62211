"""Generated fleets for the dashboard's tests, its benchmark and its screenshot."""

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import numpy as np

from roigate.daemon.http.app import create_app
from roigate.daemon.loop import Loop
from roigate.daemon.server import Daemon
from roigate.domain.records import LossRecord, VersionRecord
from tests.site import DAY, model_table

LISTEN = 'listen = "127.0.0.1:0"\n'


def table(name, **options):
    """A model's table, for a name of any characters."""
    return model_table(json.dumps(name), **options)


def loop_of(site):
    """The daemon's loop, on the site's clock and scripted workers."""
    site.app.controller = site.controller
    return Loop(site.app, lambda: site.now)


def getter(loop):
    """Makes requests to the daemon's application, with no scheduler ticking behind it."""
    client = httpx.AsyncClient(transport=httpx.ASGITransport(create_app(loop)), base_url="http://127.0.0.1")

    def get(path):
        with ThreadPoolExecutor(1) as thread:  # Playwright may keep an event loop running in this one.
            return thread.submit(asyncio.run, client.get(path)).result()

    return get


@contextmanager
def serving(site):
    """Yields the address of a real daemon, once its first tick is over."""
    loop = loop_of(site)
    loop.wake()
    with Daemon(loop) as daemon:
        yield daemon.url


def add_history(site, model, *, windows, every, length=DAY, slope=0.004, cost_usd=30.0, seed=0, name="v{}"):
    """Up to now, a new version every so many windows, each scored beside the one before.

    Loss per row is 1 + slope * age, give or take 1%.
    """
    rng, start, rows = np.random.default_rng(seed), site.now - windows * length, 200
    versions = [
        VersionRecord(name.format(number), start + first * length, cost_usd)
        for number, first in enumerate(range(0, windows, every))
    ]
    noise = (1 + 0.01 * rng.standard_normal((windows, 2))).tolist()
    losses = [
        LossRecord(
            start + window * length,
            name.format(window // every - back),
            rows,
            rows * (1 + slope * (window % every + back * every)) * noise[window][back],
            shadow=bool(back),
        )
        for window in range(windows)
        for back in range(min(window // every + 1, 2))
    ]
    site.app.ingestor.put(model, "versions", versions, site.now)
    site.app.ingestor.put(model, "losses", losses, site.now)


def two_retrains(site):
    """Gains of 30 and 6 units of loss at $2.50, for $20 and $25: ROI 3.75 and 0.6, net $45."""
    for version, days_ago, cost_usd in (("a", 3, None), ("b", 2, 20.0), ("c", 1, 25.0)):
        site.deploy(version, days_ago, cost_usd=cost_usd)
    site.report({"a": 100.0}, "a", site.now - 3 * DAY)
    site.report({"a": 120.0, "b": 90.0}, "b", site.now - 2 * DAY)
    site.report({"b": 96.0, "c": 90.0}, "c", site.now - DAY)


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def refresh(page):
    """As when the reader comes back to the tab, which spares the test the wait."""
    with page.expect_response(lambda reply: reply.request.resource_type == "fetch"):
        page.evaluate("() => document.dispatchEvent(new Event('visibilitychange'))")
