"""Score a policy on folders of loss traces: its cost over the oracle's, and the truth of its forecasts.

python -m tests.benchmarks.default_policy FOLDER [--policy SPEC] [--constants FILE] [--set-up NAME]
"""

import argparse
import json
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

from roigate_policies.default.constants import Constants
from roigate_policies.registry import built_in
from tests.benchmarks.default_policy import forecasts
from tests.benchmarks.default_policy.traces import PRICES, SET_UPS, WINDOWS, load


def score(traces, proposer, set_up):
    """`proposer` gives the `propose` for a stream."""
    costs, ratios, saved, waited, sure = [], [], defaultdict(list), [], []
    for whole in traces:
        trace = whole.cut(set_up)
        for price in PRICES:
            run, calls = trace.play(proposer(trace.stream), set_up, price)
            costs.append(run.total_usd / trace.unit)
            ratios.append(run.total_usd / trace.oracle_usd(price))
            saved[trace.stream].append(forecasts.savings(trace, run, calls))
            waited.append(forecasts.waits(calls, run.retrains, WINDOWS))
            sure += [each.net_range_usd[0] > 0 for _, each in calls if each.retrain and each.net_range_usd]
    # The oracle has the set-up's recipes, so only the cost compares set-ups with and without them.
    figures = {"cost": np.exp(np.log(costs).mean()), "over oracle %": 100 * np.expm1(np.log(ratios).mean())}
    by_stream = [np.concatenate(runs) for runs in saved.values()]
    if sum(map(len, by_stream)):
        figures |= forecasts.summary(by_stream, np.concatenate(waited)) | {
            "sure to pay %": 100 * np.mean(sure)
        }
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--policy", default="default")
    parser.add_argument("--constants", type=Path, help="from `fit --folds`: each stream's, fitted without it")
    parser.add_argument("--set-up", action="append", choices=[each.name for each in SET_UPS])
    args = parser.parse_args()
    traces, propose = load(args.folder), built_in(args.policy).propose
    folds = json.loads(args.constants.read_text()) if args.constants else []
    left_out = {stream: Constants(**fold["constants"]) for fold in folds for stream in fold["left_out"]}

    def proposer(stream):
        return partial(propose, constants=left_out[stream]) if folds else propose

    for set_up in SET_UPS:
        if set_up.recipes <= len(traces[0].loss) and set_up.name in (args.set_up or [set_up.name]):
            figures = score(traces, proposer, set_up)
            cells = "  ".join(f"{name} {value:.4g}" for name, value in figures.items())
            print(f"{set_up.name:34}{cells}", flush=True)


if __name__ == "__main__":
    main()
