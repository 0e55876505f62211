"""A config with its adapters. Each is made on first use, so that a quick command stays quick."""

import hashlib
import secrets
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from roigate.config.load import load_config
from roigate.config.schema import Config
from roigate.control.controller import Controller
from roigate.control.observe import Observation
from roigate.control.ports import Launcher
from roigate.domain.errors import InputError
from roigate.domain.settings.loss import LOSS_NAMES
from roigate.ledger.database import SqlLedger
from roigate.wiring.ledger import open_ledger, spend_files

if TYPE_CHECKING:
    from roigate.ledger.evidence.ingest import Ingestor
    from roigate.plugins.sandbox import Sandbox
    from roigate.wiring.evidence import RulesByModel
    from roigate.wiring.tables import ModelTables
    from roigate_pricing import PriceSource


def utc_now() -> datetime:
    return datetime.now(UTC)


class App:
    def __init__(self, config: Config, now: datetime | None = None, ledger: SqlLedger | None = None) -> None:
        """`now` dates the models that the ledger has not seen before. A reload passes its `ledger` on."""
        self.config = config
        self._now, self._inherited = now, ledger
        self.closed = False
        """Tells a long task to stop, since a reload may have changed the rules that it works by."""
        self._codes: dict[str, str] = {}

    @classmethod
    def from_file(cls, path: Path | None) -> Self:
        return cls(load_config(path))

    @cached_property
    def ledger(self) -> SqlLedger:
        ledger = self._inherited or open_ledger(self.config)
        ledger.spend_files = spend_files(self.config)
        with ledger.read() as tx:
            missing = tx.models.missing(self.config.models)
        if missing:
            with ledger.write() as tx:
                tx.models.add(missing, self._now or utc_now())
        return ledger

    @cached_property
    def ingestor(self) -> "Ingestor":
        from roigate.ledger.evidence.ingest import Ingestor

        rules = self.evidence_rules
        return Ingestor(self.ledger, rules, lambda: self.closed)

    @cached_property
    def tables(self) -> "ModelTables":
        from roigate.wiring.tables import ModelTables

        return ModelTables(self.config, self.ledger, lambda: self.ingestor, lambda: self.closed)

    @cached_property
    def evidence_rules(self) -> "RulesByModel":
        from roigate.wiring.evidence import RulesByModel

        return RulesByModel(self.config)

    @cached_property
    def prices(self) -> "PriceSource":
        from roigate.wiring.prices import price_source
        from roigate_pricing import Discounts

        aws = self.config.aws
        launchers, jobs = self.config.launchers, self.config.jobs.values()
        fed = any(launchers[job.launcher].needs_price_feed and not job.states_its_rates for job in jobs)
        source = aws.prices or ("aws" if fed else "builtin")
        return price_source(
            source if source in ("aws", "builtin") else self.config.folder / source,
            aws.region,
            cache_folder=self.config.work_folder / "prices",
            max_age=aws.prices_max_age,
            discounts=Discounts(**aws.discounts.model_dump()),
            file_format=aws.prices_format,
        )

    @cached_property
    def sandbox(self) -> "Sandbox":
        from roigate.plugins.sandbox import Sandbox

        return Sandbox(self.config.folder, timeout_seconds=self.config.policy_timeout.total_seconds())

    @cached_property
    def controller(self) -> Controller:
        from roigate.wiring import launchers
        from roigate.wiring.feature_drift import drift_tests, with_drift
        from roigate.wiring.score_files import ScoreFolders

        config = self.config

        @cache
        def launcher(name: str) -> Launcher:
            return launchers.make_launcher(name, config, self.ledger, lambda: self.prices)

        def observe_drift(seen: Observation, now: datetime) -> Observation:
            settings = config.models[seen.state.name]
            return with_drift(
                self.ledger, seen, settings, drift_tests(settings.policy, settings.drift_tests), now
            )

        return Controller(
            ledger=self.ledger,
            models=config.models,
            config_hashes=self._config_hashes(self._policy_codes()),
            budget=config.budget,
            dry_run=config.dry_run,
            proposer=cache(self.sandbox.policy),
            launcher=launcher,
            billed_launchers=[name for name, each in config.launchers.items() if each.billed],
            promote_job=launchers.promote_job,
            with_registered_version=launchers.with_registered_version,
            score_files=ScoreFolders(config, self.ledger, lambda: self.ingestor, self.tables),
            with_drift=observe_drift,
            new_job_id=lambda: secrets.token_hex(8),
        )

    def notice_plugin_edits(self) -> None:
        """The sandbox runs a plugin file as it is now, so the hashes on record must follow it."""
        controller = self.controller
        if (codes := self._policy_codes()) != self._codes:
            self.controller = replace(controller, config_hashes=self._config_hashes(codes))

    def _policy_codes(self) -> dict[str, str]:
        from roigate.plugins.policies import fingerprint

        codes = dict.fromkeys((model.policy for model in self.config.models.values()), "missing")
        for policy in codes:
            with suppress(InputError):
                codes[policy] = fingerprint(policy, self.config.folder)
        return codes

    def _config_hashes(self, codes: dict[str, str]) -> dict[str, str]:
        self._codes, shared = codes, self.config.model_dump_json(include={"dry_run", "budget", "aws"})
        return {
            name: hashlib.sha256(f"{shared}{model.digest}{codes[model.policy]}".encode()).hexdigest()[:16]
            for name, model in self.config.models.items()
        }

    def verify(self) -> None:
        """Load what the config names, before anything is changed. Raises InputError."""
        from roigate.wiring.validate import verify

        verify(self.config, self.sandbox, lambda: self.prices)
        for name, model in self.config.models.items():
            if model.loss in LOSS_NAMES and (fault := self.evidence_rules.fault(name)):
                raise InputError(fault)

    def close(self, *, keep_ledger: bool = False) -> None:
        self.closed = True
        if "sandbox" in vars(self):
            self.sandbox.close()
        if "evidence_rules" in vars(self):
            self.evidence_rules.close()
        if "ledger" in vars(self) and not keep_ledger:
            self.ledger.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
