"""What every policy must get right. `roigate policy check` runs these, and so can a plugin's own tests."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, fields, replace
from functools import partial
from reprlib import Repr

from roigate_policies.api import HISTORY_WINDOWS, Policy, Proposal, Recipe, Snapshot, State
from roigate_policies.rehearsal import Call, Propose, Script, rehearse
from roigate_policies.vetting import vetted

_DRIFTING = Script(concept=lambda window: 0.02 * window + 1.5 * (window >= 35), label_delay=1)

_RECIPES = (Recipe("usual", 25.0), Recipe("short", 15.0), Recipe("long", 60.0, training_windows=2))
_CHOOSING = replace(_DRIFTING, recipes=lambda window: _RECIPES, recipe_loss={"short": 0.3, "long": -0.4})

_SITUATIONS = {
    "empty evidence": [
        Script(windows=20, coverage=lambda window: 0.0),
        Script(windows=20, coverage=lambda window: 0.0, schedule_windows=7, scoring_usd=None),
    ],
    "sparse evidence": [
        replace(_DRIFTING, coverage=lambda window: 0.01 * (window % 7 == 3)),
        replace(_DRIFTING, rows=lambda window: 10.0 ** (window % 5), scoring_usd=None, can_switch=False),
    ],
    "gaps": [
        replace(_DRIFTING, coverage=lambda window: 0.0 if 15 <= window < 40 else 0.5, schedule_windows=7),
        replace(_DRIFTING, calls=lambda window: int(window % 9 == 0)),
    ],
    "late labels and slow training": [replace(_DRIFTING, label_delay=4, training_windows=3)],
    "overruled by a guard": [replace(_DRIFTING, allowed=lambda window: window > 45)],
    "zero loss and zero price": [
        Script(windows=30, concept=lambda window: 0.0, floor=0.0, noise=0.0),
        replace(_DRIFTING, windows=30, retrain_usd=0.0, scoring_usd=0.0),
    ],
    "recipes": [
        _CHOOSING,
        replace(_CHOOSING, windows=30, scoring_usd=None, can_switch=False),
        replace(_DRIFTING, windows=30, recipes=lambda window: (Recipe("a", 0.0), Recipe("b", 0.0))),
        # The config is edited: recipes are added, the default is dropped, and then all of them.
        replace(_CHOOSING, recipes=lambda window: ((), _RECIPES, _RECIPES[1:], ())[window // 15]),
    ],
    "long history": [replace(_DRIFTING, windows=HISTORY_WINDOWS + 30)],
}


@dataclass(frozen=True, slots=True)
class Finding:
    check: str
    problem: str | None
    """None if the check passed."""


def check_policy(policy: Policy) -> None:
    """Raise AssertionError, listing every failed check, unless `policy` conforms."""
    found = findings(lambda: type(policy).model_validate(dict(policy)).propose)
    if failed := [f"{finding.check}: {finding.problem}" for finding in found if finding.problem]:
        raise AssertionError("\n".join([f"policy {policy.name} does not conform", *failed]))


def findings(start: Callable[[], Propose]) -> list[Finding]:
    """Run every check. Each call of `start` gives the policy as it would be after a restart."""
    propose = start()
    checks: dict[str, Callable[[], str | None]] = {
        "deterministic": partial(_deterministic, propose),
        "state survives a restart": partial(_survives_restart, propose, start),
        "repeated calls": partial(_repeated_calls, propose),
        **{name: partial(_copes, propose, scripts) for name, scripts in _SITUATIONS.items()},
    }
    found = []
    for name, check in checks.items():
        try:
            found.append(Finding(name, check()))
        except _Failed as failure:
            found.append(Finding(name, str(failure)))
    return found


class _Failed(Exception):
    pass


def _ask(propose: Propose, snapshot: Snapshot, state: State) -> Proposal:
    try:
        return vetted(propose(snapshot, state), snapshot)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}" if type(error).__module__ == "builtins" else error
        where = f"in window {snapshot.window}, with {len(snapshot.windows)} windows of evidence"
        raise _Failed(f"{where}: {cause}") from error


def _calls(propose: Propose, script: Script) -> list[Call]:
    return rehearse(partial(_ask, propose), script).calls


def _with_and_without_recipes(propose: Propose) -> list[Call]:
    return _calls(propose, _DRIFTING) + _calls(propose, _CHOOSING)


def _copes(propose: Propose, scripts: list[Script]) -> None:
    for script in scripts:
        _calls(propose, script)


def _deterministic(propose: Propose) -> str | None:
    change = _first_change(propose, _with_and_without_recipes(propose))
    return change and f"{change}, for the same snapshot and state. Use no clock, randomness or global."


def _survives_restart(propose: Propose, start: Callable[[], Propose]) -> str | None:
    # Newest first, so that memory kept outside the state cannot build up again on the way.
    change = _first_change(start(), _with_and_without_recipes(propose)[::-1])
    return change and f"{change}, after a restart. Keep all memory in Proposal.state, and sort any set."


def _first_change(propose: Propose, calls: list[Call]) -> str | None:
    brief = Repr()
    brief.maxstring = 120
    for call in calls:
        again = _ask(propose, call.snapshot, deepcopy(call.state))
        for field in fields(Proposal):
            first, second = getattr(call.proposal, field.name), getattr(again, field.name)
            if first != second:
                window = call.snapshot.window
                return f"in window {window}, {field.name} was {brief.repr(first)}, then {brief.repr(second)}"
    return None


def _repeated_calls(propose: Propose) -> str | None:
    for script in (_DRIFTING, _CHOOSING):
        thrice = _calls(propose, replace(script, calls=lambda window: 3))
        for one in _calls(propose, script):
            window = one.snapshot.window
            if any(_outcome(one) != _outcome(other) for other in thrice[3 * window :][:3]):
                return (
                    f"in window {window}, it decides differently when asked three times a window. "
                    "The daemon asks at every tick: count windows and versions in the snapshot, not calls."
                )
    return None


def _outcome(call: Call) -> tuple[bool, str | None, str]:
    proposal = call.proposal
    return (
        proposal.retrain,
        proposal.recipe if proposal.retrain else None,
        proposal.serve or call.snapshot.serving,
    )
