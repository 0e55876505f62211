"""Sharing a monthly budget: ranking by net return per dollar, and pacing, against first come, first served.

Run as `python -m tests.benchmarks.fleet`. A budget is a share of what the fleet spends a month with no cap.
"""

import argparse
from collections import defaultdict
from functools import partial
from statistics import fmean

import tests.state_home  # noqa: F401
from roigate_policies.registry import built_in
from tests.benchmarks.fleet.members import TRACES, generated_fleet, real_fleet
from tests.benchmarks.fleet.sharing import RULES, share


def compare(fleets, propose, budgets):
    """By budget and rule: how far each fleet's total is above its total with no cap."""
    excess = defaultdict(lambda: defaultdict(list))
    for members in fleets:
        free = share(members, propose, None, RULES["both"])
        for budget in budgets:
            for name, rule in RULES.items():
                result = share(members, propose, budget * fmean(free.months_usd), rule)
                excess[budget][name].append(result.total_usd / free.total_usd - 1)
    return excess


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--policy", default="default")
    parser.add_argument("--fleets", type=int, default=3, help="Of each kind.")
    parser.add_argument("--budgets", type=float, nargs="+", default=[0.3, 0.6, 1.5])
    chosen = parser.parse_args()
    kinds = {"Generated streams": generated_fleet}
    if TRACES.is_dir():
        kinds["Real traces, held out"] = partial(real_fleet, held_out=True)
    else:
        print("The real traces are not in ../shared, so they are left out.")
    for kind, make in kinds.items():
        fleets = map(make, range(100, 100 + chosen.fleets))
        excess = compare(fleets, built_in(chosen.policy).propose, chosen.budgets)
        print(f"\n{kind}: total dollars above those with no cap, mean of {chosen.fleets} fleets")
        print(f"{'budget':>7}" + "".join(f"{name:>14}" for name in RULES) + "  both beats first come")
        for budget, by_rule in excess.items():
            wins = sum(
                ours < theirs for ours, theirs in zip(by_rule["both"], by_rule["first come"], strict=True)
            )
            cells = "".join(f"{fmean(each):14.2%}" for each in by_rule.values())
            print(f"{budget:7.0%}{cells}  in {wins} of {chosen.fleets}", flush=True)


if __name__ == "__main__":
    main()
