"""Which of a model's due windows are used as they are, which are corrected, and which wait."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from math import fsum
from statistics import fmean

from roigate.domain.labels import LateLabels
from roigate.evidence.late_labels.correction import MIN_COMPLETE, Corrector, served_cells
from roigate.evidence.late_labels.coverage import COMPLETE, NEARLY, Plateau, is_smaller_sample
from roigate.evidence.late_labels.matrix import (
    Matrix,
    WindowMatrices,
    class_gap,
    least_class_ratio,
    only_events,
    with_label,
)
from roigate.evidence.late_labels.missing_class import find_missing_class
from roigate_policies import HISTORY_WINDOWS, Window

MAX_WAIT = timedelta(days=90)
"""Beyond `label_delay`. The labels that a window still lacks by then are taken not to come."""
MAX_WAIT_WINDOWS = 2_200
LEARNT_FROM = 32
"""The newest complete windows."""
MAX_ESTIMATED = 2 * HISTORY_WINDOWS
"""Of a longer run of young windows, the older ones wait, so that a decision's time is bounded."""
_OTHER_MIX = 0.25
_STEADY_FOR = timedelta(days=7)

ReadMatrices = Callable[[Sequence[Window]], Mapping[int, WindowMatrices]]
"""By index, leaving out the windows that have none."""


@dataclass(frozen=True, slots=True, kw_only=True)
class LabelRules:
    length: timedelta
    now: int
    """The index of the current window."""
    defaulted: bool = False
    """Rows with no label get `default_label`, so coverage tells nothing."""
    delay_stated: bool = False
    """Whether `label_delay` is set."""
    additive: bool = True
    """False for a metric that is no sum over rows, whose windows can only wait."""
    classes: bool = False
    """Whether labels are classes, one of which may be missing from a window that is fully labelled."""
    correct: bool = True
    """False to get complete windows only."""

    @property
    def max_wait(self) -> int:
        return min(max(MAX_WAIT // self.length, 8), MAX_WAIT_WINDOWS)


def may_be_filling(newest: Sequence[Window], rules: LabelRules) -> bool:
    """False where the newest few windows show that there is no need to look further back."""
    partial = any(window.coverage < COMPLETE for window in newest[-MIN_COMPLETE:])
    return rules.defaulted or rules.classes or partial


def assess(
    windows: Sequence[Window], read: ReadMatrices, rules: LabelRules
) -> tuple[list[Window], LateLabels]:
    """`windows` are the due ones that have labels, oldest first, with each loss scaled to all rows."""
    used, labels = _by_coverage(windows, read, rules)
    if not (rules.classes and used):
        return used, labels
    complete = used[: len(used) - labels.corrected]
    recent = [window for window in complete if window.index >= used[-1].index - rules.max_wait]
    missing = find_missing_class(
        recent, lambda some: served_cells(some, read(some)), defaulted=rules.defaulted
    )
    if missing is None:
        return used, labels
    note = (
        f"The class {missing.name} has nearly vanished from the latest labels, though it is still "
        f"predicted, so the last {_windows(missing.windows)} not used. If labels are corrected to it "
        "later, set label_delay to the time that this takes. If not, check their feed."
    )
    waiting = missing.windows + labels.corrected + labels.waiting
    return complete[: -missing.windows], LateLabels(waiting=waiting, unfair=labels.unfair, note=note)


def _by_coverage(
    windows: Sequence[Window], read: ReadMatrices, rules: LabelRules
) -> tuple[list[Window], LateLabels]:
    if not windows or (not rules.defaulted and all(window.coverage >= COMPLETE for window in windows)):
        return list(windows), LateLabels()
    since = windows[-1].index - rules.max_wait
    plateau = Plateau.of(windows, since)
    count = (_settled_by_lags if rules.defaulted else _settled)(windows, read, rules, plateau)
    complete, young = windows[:count], windows[count:]
    tested = complete[-8 if sum(window.labelled for window in complete[-8:]) >= 100 else -HISTORY_WINDOWS :]
    if plateau.sampled and only_events(served_cells(tested, read(tested))):
        note = (
            "Only one class has labels, so no loss can be measured yet. If the other class is never "
            "labelled, set records.default_label and label_delay."
        )
        return [], LateLabels(waiting=len(windows), note=note)

    complete, unfair = _without_unfair(complete, read, plateau)
    if not young:
        return complete, LateLabels(unfair=unfair, note=_left_out(unfair).strip())
    reference = [window for window in complete if plateau.reached(window, NEARLY)][-LEARNT_FROM:]
    newest = young[-MAX_ESTIMATED:]
    matrices = read([*reference, *newest])
    corrector = Corrector(reference, matrices, defaulted=rules.defaulted)
    # Their labels' times explain the wait for windows younger than this.
    explained = rules.now - corrector.usual_lag(COMPLETE) - 3 if corrector.timed else since
    if (not corrector.timed or young[0].index < explained) and not rules.defaulted:
        same_mix = not _other_mix(served_cells(young[-8:], matrices), corrector.served)
        if same_mix and is_smaller_sample(young, complete, _STEADY_FOR // rules.length):
            return [*complete, *young], LateLabels(unfair=unfair, note=_left_out(unfair).strip())
    if plateau.sampled and len(young) > 1 and count < max(MIN_COMPLETE, len(young) / 3):
        note = "Even the oldest windows are still getting labels, so none is used until they level off."
        return [], LateLabels(waiting=len(windows), note=note)

    estimated: list[Window] = []
    if rules.correct and rules.additive:
        estimated = corrector.by_lags(newest, rules.now)
        estimated += corrector.proven_break(newest[len(estimated) :])
    used = [*complete, *estimated]
    delay = windows[-1].index - used[-1].index if used else 0
    if used and used[-1].index < explained - 1:
        delay = 0
    note = _describe(young, len(estimated), plateau, rules, timed=corrector.timed) + _left_out(unfair)
    return used, LateLabels(
        corrected=len(estimated), waiting=len(young) - len(estimated), delay=delay, unfair=unfair, note=note
    )


def _settled(windows: Sequence[Window], read: ReadMatrices, rules: LabelRules, plateau: Plateau) -> int:
    """The last few labels matter only if they are most of a class, as when rare positives come last."""
    since = windows[-1].index - rules.max_wait
    nearly, wholly = (plateau.settled(windows, share, since) for share in (NEARLY, COMPLETE))
    if not plateau.sampled and (count := _before_one_class(windows[:nearly], read, since)) < nearly:
        return count
    if wholly >= nearly or not wholly:
        return nearly
    reference, band = windows[:wholly][-LEARNT_FROM:], windows[wholly:nearly][-8:]
    matrices = read([*reference, *band])
    found, usual = (with_label(served_cells(part, matrices)) for part in (band, reference))
    return nearly if least_class_ratio(found, usual) >= 0.9 else wholly


def _before_one_class(windows: Sequence[Window], read: ReadMatrices, since: int) -> int:
    """A window in which every row is of the early class is full at once, and vouches for no older one."""
    count, classes = len(windows), set[str | None]()
    if all(window.coverage >= NEARLY for window in windows[-8:]):
        return count
    for place in reversed(range(max(count - MAX_ESTIMATED, 0), count)):
        window = windows[place]
        classes |= {cell.label for cell in with_label(served_cells([window], read([window])))} or {""}
        if len(classes) > 1 or "" in classes or window.index < since:
            return count
        if window.coverage < NEARLY:
            count = place
    return count


def _settled_by_lags(
    windows: Sequence[Window], read: ReadMatrices, rules: LabelRules, plateau: Plateau
) -> int:
    """Only old windows show the long lags, so those are asked."""
    recent = [window for window in windows if window.index >= windows[-1].index - rules.max_wait]
    oldest = recent[: min(max(len(recent) // 3, 1), LEARNT_FROM)]
    corrector = Corrector(oldest, read(oldest), defaulted=True)
    if corrector.timed:
        last = max(rules.now - 1 - corrector.usual_lag(), oldest[0].index)
        return sum(window.index <= last for window in windows)
    if rules.delay_stated:
        return len(windows)
    # Nothing says how long events take, so the newest windows wait while they have fewer than is usual.
    newest = windows[-MAX_ESTIMATED:]
    matrices = read(newest)
    sent = [_with_sent_labels(window, served_cells([window], matrices)) for window in newest]
    since = windows[-1].index - rules.max_wait
    return len(windows) - len(sent) + max(Plateau.of(sent, since).settled(sent, NEARLY, since), 1)


def _with_sent_labels(window: Window, cells: Matrix) -> Window:
    share = fsum(cell.rows for cell in with_label(cells)) / (fsum(cell.rows for cell in cells) or 1.0)
    return replace(window, labelled=share * window.rows, labelled_aside=0.0)


def _without_unfair(
    complete: Sequence[Window], read: ReadMatrices, plateau: Plateau
) -> tuple[list[Window], int]:
    """Leave out windows that got few labels and of another mix of classes, as when one feed was down."""
    thin = [window for window in complete if window.coverage < plateau.level * 0.75]
    if not thin:
        return list(complete), 0
    usual = [window for window in complete if plateau.reached(window, NEARLY)][-LEARNT_FROM:]
    matrices = read([*usual, *thin])
    mix = served_cells(usual, matrices)
    unfair = {window.index for window in thin if _other_mix(served_cells([window], matrices), mix)}
    return [window for window in complete if window.index not in unfair], len(unfair)


def _other_mix(found: Matrix, usual: Matrix) -> bool:
    """Whether the labels' classes are far from their usual shares, or a rare class is mostly missing."""
    found, usual = with_label(found), with_label(usual)
    return class_gap(found, usual, "label") >= _OTHER_MIX or least_class_ratio(found, usual) < 0.5


def _describe(
    young: Sequence[Window], corrected: int, plateau: Plateau, rules: LabelRules, *, timed: bool
) -> str:
    if rules.defaulted:
        state = "still getting events, so label_delay should be longer"
    else:
        share = fmean([window.coverage for window in young], [window.rows for window in young])
        state = f"still getting labels ({share:.0%} of rows have one, against {plateau.level:.0%} in the end)"
    waiting = len(young) - corrected
    unused = f"{'It is' if waiting == 1 else 'They are'} not used yet."
    done = "The labels still to come are allowed for." if corrected else unused
    if corrected and waiting:
        done = f"The labels still to come are allowed for in {corrected:,}, and the rest are not used yet."
    mend = " Send each label's `time`, and they can be corrected instead."
    hint = mend if waiting and not timed and rules.additive and rules.correct else ""
    return f"The last {_windows(len(young)).removeprefix('1 ')} {state}. {done}{hint}"


def _left_out(unfair: int) -> str:
    return (
        f" {_windows(unfair)} left out, for having few labels and an unusual mix of classes."
        if unfair
        else ""
    )


def _windows(count: int) -> str:
    return "1 window is" if count == 1 else f"{count:,} windows are"
