"""Whether a policy's dollars and dates came true."""

import re

import numpy as np


def savings(trace, run, calls):
    """For each proposal that names a horizon: whether it retrained, its promise, its range, and the truth.

    The truth is what a fresh version would have saved against the one that would otherwise serve, over the
    horizon in the reason. A version that was really made saves nothing while a pool keeps it out of service.
    Amounts are in a fresh version's mean loss per window, so that traces weigh alike.
    """
    rows, unit = [], np.diag(trace.loss[0]).mean()
    for snapshot, proposal in calls:
        stated = re.search(r"for ([\d,.]+) windows and cost", proposal.reason)
        if proposal.net_range_usd is None or not stated:
            continue
        horizon = float(stated[1].replace(",", ""))
        start, stop = snapshot.window, snapshot.window + max(round(horizon), 1)
        if stop > trace.loss.shape[2]:
            continue
        name = proposal.serve if proposal.serve and snapshot.can_switch else snapshot.serving
        serving = next(version for version in snapshot.versions if version.name == name)
        recipe = int(proposal.recipe or 0)
        kept = trace.loss[int(serving.recipe or 0), serving.trained_at, start:stop]
        saved = kept - trace.loss[recipe, start, start:stop]
        if proposal.retrain and snapshot.can_switch:
            saved *= np.array(run.served[start:stop]) >= start
        price_usd = snapshot.recipes[recipe].price_usd if snapshot.recipes else snapshot.retrain_usd
        claims = (np.array([proposal.net_usd, *proposal.net_range_usd]) + price_usd) / horizon
        rows.append([proposal.retrain, *claims / unit, saved.mean() / unit])
    return np.array(rows).reshape(-1, 5)


def waits(calls, retrains, windows):
    """For each forecast of a later retrain: the wait that it named, and the real one."""
    rows = []
    for snapshot, proposal in calls:
        named = (proposal.next_retrain or 0) - snapshot.window
        # Only where the trace would still show a retrain that came three times as late.
        if named > 0 and snapshot.window + 3 * max(named, snapshot.wait_windows) < windows:
            real = next((window for window in retrains if window > snapshot.window), windows)
            slots = -(-named // snapshot.wait_windows) * snapshot.wait_windows
            rows.append([slots, real - snapshot.window])
    return np.array(rows).reshape(-1, 2)


def interval_score(low, high, truth):
    """Of a 90% interval: its width, plus 20 times how far the truth lies outside. Less is better."""
    return np.mean(high - low + 20 * (np.maximum(low - truth, 0) + np.maximum(truth - high, 0)))


def promised_over_saved(saved):
    retrained, promise, _, _, truth = saved.T
    return promise @ retrained / (truth @ retrained)


def summary(saved_by_stream, waited):
    saved = np.concatenate(saved_by_stream)
    _, _, low, high, truth = saved.T
    by_stream = [1 / promised_over_saved(each) for each in saved_by_stream if each[:, 0].any()]
    late = waited[:, 1] / waited[:, 0]
    return {
        "covered %": 100 * np.mean((low <= truth) & (truth <= high)),
        "interval score": interval_score(low, high, truth),
        "promised/saved": promised_over_saved(saved),
        "on the median stream": 1 / np.median(by_stream),
        "wait real/named": np.median(late),
        "within 2x %": 100 * np.mean((late >= 0.5) & (late <= 2)),
    }
