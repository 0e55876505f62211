"""The fault campaign: `python -m tests.benchmarks.faults [--schedules 1000] [--on-moto 30] [--first-seed 0]`.

It exits 1 if a promise is broken, or if taking out the token, the reservation or the ledger rule breaks none.
"""

import argparse
import os
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import tests.conftest  # noqa: F401 - fake credentials
from tests.launchers.campaign import Campaign, without_reservations, without_tokens
from tests.launchers.fleet import prepare_account
from tests.launchers.mishaps import without_the_ledger_rule
from tests.launchers.pipelines import create_pipeline
from tests.moto_server import moto_server


def on_moto(campaign, seed):
    server = moto_server()
    server.reset()
    prepare_account(server)
    create_pipeline(server)
    return campaign.run(seed, server.client)


def series(title, run, seeds, *, detail=False):
    start = time.process_time()
    verdicts = {seed: run(seed) for seed in seeds}
    broken = Counter(promise for verdict in verdicts.values() for promise in verdict.broken)
    print(f"{title}: {len(seeds)} schedules in {time.process_time() - start:.0f} s of CPU")
    print("  schedules that broke a promise:", dict(broken) or "none")
    if detail and verdicts:
        for seed, verdict in verdicts.items():
            if verdict.broken:
                print(f"  seed {seed}: {verdict.broken}")
        for name in ("counts", "crashed_at"):
            total = sum((getattr(verdict, name) for verdict in verdicts.values()), Counter())
            print(f"  {name}:", dict(sorted(total.items())))
        booked, billed = (sum(getattr(v, n) for v in verdicts.values()) for n in ("booked_usd", "billed_usd"))
        print(f"  booked ${booked:.2f} against ${billed:.2f} billed", flush=True)
    return broken


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--schedules", type=int, default=1_000)
    parser.add_argument("--on-moto", type=int, default=30)
    parser.add_argument("--altered", type=int, default=100, help="schedules with each part taken out")
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()

    def seeds(number):
        return range(options.first_seed, options.first_seed + number)

    # In memory where there is such a folder: the schedules crash the controller, not the disk.
    memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with tempfile.TemporaryDirectory(dir=memory) as folder, closing(Campaign(Path(folder))) as campaign:
        broken = series("As built", campaign.run, seeds(options.schedules), detail=True)
        broken += series("Over moto", lambda s: on_moto(campaign, s), seeds(options.on_moto), detail=True)
        altered = seeds(options.altered)
        no_token = series("Without the token", lambda s: campaign.run(s, alter=without_tokens), altered)
        unreserved = series(
            "Without reservations", lambda s: campaign.run(s, alter=without_reservations), altered
        )
        with without_the_ledger_rule():
            unfenced = series("Without the rule on which ledger may spend", campaign.run, altered)
    caught = (unfenced["model budget overrun"], no_token["duplicate worker"], unreserved["budget overrun"])
    sys.exit(bool(broken) or (options.altered > 0 and not all(caught)))


if __name__ == "__main__":
    main()
