"""A scripted model on which to test a policy, with no data, ledger or workers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from random import Random

from roigate_policies.api import Proposal, Recipe, Snapshot, State
from roigate_policies.history import Version, Window
from roigate_policies.lifecycle import Conditions, Lifecycle
from roigate_policies.vetting import vetted

Propose = Callable[[Snapshot, State], Proposal]


@dataclass(frozen=True, slots=True, kw_only=True)
class Script(Conditions):
    """A model whose loss per row is `floor`, plus how far `concept` has moved since a version's data."""

    windows: int = 60
    concept: Callable[[int], float] = lambda window: 0.02 * window
    floor: float = 2.0
    noise: float = 0.5
    """The standard deviation of one row's loss."""
    rows: Callable[[int], float] = lambda window: 100.0
    coverage: Callable[[int], float] = lambda window: 1.0
    """The share of rows with a label. A window with none is missing from the evidence."""
    drift: Callable[[int], dict[str, float]] = lambda window: {}
    loss_value: float = 0.4
    retrain_usd: float = 25.0
    scoring_usd: float | None = 0.05
    recipes: Callable[[int], tuple[Recipe, ...]] = lambda window: ()
    """The recipes on offer in a window. The first takes the place of `retrain_usd` and `training_windows`."""
    recipe_loss: Mapping[str, float] = field(default_factory=dict)
    """What a recipe adds to the loss per row of its versions."""
    calls: Callable[[int], int] = lambda window: 1
    """How often the policy is asked in a window. The last proposal is the one carried out."""
    allowed: Callable[[int], bool] = lambda window: True
    """Whether the guards let a retrain through."""
    start: datetime = field(default=datetime(2024, 12, 1, tzinfo=UTC))
    seed: int = 0


@dataclass(frozen=True, slots=True)
class Call:
    snapshot: Snapshot
    state: State
    proposal: Proposal


@dataclass(frozen=True, slots=True)
class Rehearsal:
    calls: list[Call]
    retrains: list[int]
    """The windows in which a retrain began."""
    served: list[str]
    recipes: list[str | None]
    """The recipe of each retrain."""


def rehearse(propose: Propose, script: Script) -> Rehearsal:
    """Play `script` to a policy's `propose`. Versions are named v0, v7 and so on, by training window."""
    first = next((recipe.name for recipe in script.recipes(0)), None)
    measure = partial(_evidence, script, Random(script.seed))
    model = Lifecycle("rehearsal", script, measure, prefix="v", recipe=first)
    calls = []
    state: State = {}
    for window in range(script.windows):
        now, proposal = script.start + window * script.window_length, None
        snapshot = model.begin(now, script.retrain_usd, script.recipes(window))
        for _ in range(script.calls(window)):
            # The policy gets a copy, so that the state on record stays as it was.
            copy = vetted(Proposal(retrain=False, reason="copy", state=state), snapshot).state
            proposal = vetted(propose(snapshot, copy), snapshot)
            calls.append(Call(snapshot, state, proposal))
            state = proposal.state
        if proposal:
            model.score(proposal.score)
            model.serve(proposal.serve)
            if proposal.retrain and model.can_train and script.allowed(window):
                model.train(proposal.recipe, challenger=proposal.challenger)
        model.end()
    made = model.retrains
    return Rehearsal(calls, [each.trained_at for each in made], model.served, [each.recipe for each in made])


def _evidence(script: Script, random: Random, index: int, versions: Sequence[Version]) -> Window | None:
    rows = script.rows(index)
    labelled = rows * script.coverage(index)
    noise = random.gauss(0, script.noise)
    if not labelled:
        return None
    losses = {}
    for version in versions:
        learned = script.concept(max(version.trained_at - 1 - script.label_delay, 0))
        excess = abs(script.concept(index) - learned) + script.recipe_loss.get(version.recipe or "", 0.0)
        losses[version.name] = rows * (script.floor + excess + noise / labelled**0.5)
    return Window(index, versions[0].name, losses, rows, labelled, script.drift(index))
