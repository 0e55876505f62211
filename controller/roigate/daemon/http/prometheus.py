"""The daemon's metrics in Prometheus's text format."""

from collections.abc import Iterator
from functools import cache
from importlib.metadata import version

from roigate.daemon.loop import Health, Loop
from roigate.daemon.metrics import Gauge, fleet_gauges, model_gauges, single_gauge, timestamp
from roigate.domain.errors import LedgerError
from roigate.operations.fleet_cache import overview

SCRAPE_HISTORY_SECONDS = 0.25


def scrape(loop: Loop) -> bytes:
    """In Prometheus's text format. The tick's health is served even while the ledger is down."""
    from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
    from prometheus_client.core import GaugeMetricFamily

    app, gauges = loop.app, list(_process_gauges(loop.health()))
    try:
        seen = overview(app, loop.clock(), SCRAPE_HISTORY_SECONDS)
        gauges += [*fleet_gauges(seen), *model_gauges(seen, app.config)]
    except LedgerError:
        seen = None
    gauges.append(
        single_gauge("ledger_up", "1 if the ledger could be read for this scrape.", seen is not None)
    )

    class Gauges:
        def collect(self) -> Iterator[GaugeMetricFamily]:
            for gauge in gauges:
                family = GaugeMetricFamily(f"roigate_{gauge.name}", gauge.meaning)
                for labels, value in gauge.samples:
                    family.add_sample(family.name, dict(labels), value)
                yield family

    registry = CollectorRegistry()
    registry.register(Gauges())
    ProcessCollector(registry=registry)
    return generate_latest(registry)


def _process_gauges(health: Health) -> Iterator[Gauge]:
    yield Gauge("build_info", "Always 1.", [({"version": _version()}, 1.0)])
    yield single_gauge("leader", "1 if this process is in charge of the ledger.", health.role == "leader")
    yield single_gauge("tick_healthy", "1 while a tick has succeeded within three intervals.", health.ok)
    yield single_gauge("tick_failing", "1 if the last tick failed.", bool(health.error))
    yield single_gauge("tick_duration_seconds", "How long the last good tick took.", health.tick_seconds)
    last = timestamp(health.last_good_tick)
    yield single_gauge("tick_last_success_timestamp_seconds", "When the last good tick began.", last)


@cache
def _version() -> str:
    return version("roigate")
