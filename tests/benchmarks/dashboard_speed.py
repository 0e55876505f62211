"""Processor time to serve the dashboard and /metrics, beside reading every model's status afresh.

python -m tests.benchmarks.dashboard_speed
"""

import tempfile
import time
from datetime import timedelta
from pathlib import Path
from statistics import median

from threadpoolctl import threadpool_limits

from roigate.operations.status import fleet_status
from tests.daemon.dashboard.fleets import add_history, getter, loop_of, table
from tests.site import DAY, Site


def milliseconds(call):
    started = time.process_time()
    call()
    return 1_000 * (time.process_time() - started)


def report(label, call, repeats=5):
    print(f"{label:<52}{median(milliseconds(call) for _ in range(repeats)):8.0f} ms", flush=True)


def getter_of(site):
    loop = loop_of(site)
    loop.wake()
    return getter(loop)


def fleet(folder, models):
    names = [f"model-{number}" for number in range(models)]
    site = Site(folder, "".join(table(name, policy="never") for name in names))
    for seed, name in enumerate(names):
        add_history(site, name, windows=90, every=7, seed=seed)
    get = getter_of(site)
    print(f"{models:,} models, 90 daily windows each")
    report("  every model's status, read afresh", lambda: fleet_status(site.app, site.now, versions=False))
    report("  /metrics, first", lambda: get("/metrics").raise_for_status(), repeats=1)
    scrapes = 2
    while get("/metrics").text.count("\nroigate_model_net_return_usd") < models:
        scrapes += 1
    print(f"  every net return is there after {scrapes} scrapes")
    for path in ("/metrics", "/", "/model?name=model-7"):
        report(f"  {path}, nothing changed", lambda path=path: get(path).raise_for_status())
    site.close()


def long_history(folder, length, name):
    site = Site(folder, table("demand", policy="never", more=f'window = "{name}"'))
    windows, week = 3_652 * (DAY // length), 7 * (DAY // length)
    add_history(site, "demand", windows=windows, every=week, length=length, slope=0.03 / week)
    get = getter_of(site)
    size = len(get("/model?name=demand").raise_for_status().content)
    report(f"model page, {windows:,} windows, {size // 1_000} kB", lambda: get("/model?name=demand"))
    site.close()


if __name__ == "__main__":
    threadpool_limits(1)  # As in the daemon's process.
    for run, *arguments in (
        (long_history, DAY, "1d"),
        (long_history, timedelta(hours=1), "1h"),
        (fleet, 1_000),
    ):
        with tempfile.TemporaryDirectory() as folder:
            run(Path(folder), *arguments)
