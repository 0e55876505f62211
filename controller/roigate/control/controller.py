"""The settings and adapters that a tick works with."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from roigate.control.observe import Observation
from roigate.control.ports import Launcher, Ledger, ScoreFiles
from roigate.domain.decisions import Proposer
from roigate.domain.jobs import Job, Outcome
from roigate.domain.settings.job import JobSettings
from roigate.domain.settings.model import BudgetSettings, ModelSettings


@dataclass(frozen=True, slots=True, kw_only=True)
class Controller:
    ledger: Ledger
    models: Mapping[str, ModelSettings]
    config_hashes: Mapping[str, str]
    """By model: a digest of every setting and plugin file that bears on its decisions."""
    budget: BudgetSettings
    dry_run: bool
    proposer: Callable[[str], Proposer]
    """The policy of that name."""
    launcher: Callable[[str], Launcher]
    """The launcher of that name."""
    billed_launchers: Sequence[str]
    """Those in use whose workers cost money until they are stopped."""
    promote_job: Callable[[ModelSettings], JobSettings | None]
    """How a model's versions are put in service, if roigate can do that."""
    with_registered_version: Callable[[ModelSettings | None, Job, Outcome], Outcome]
    """Has the model's registry, if any, name what a train job made. Raises InputError if it made nothing."""
    score_files: ScoreFiles
    with_drift: Callable[[Observation, datetime], Observation]
    """Adds the results of feature drift tests, for a model that has any."""
    new_job_id: Callable[[], str]
