"""From each model's settings to the rules by which its records become evidence."""

from collections.abc import Iterator, Mapping

from roigate.config.schema import Config
from roigate.domain.errors import BrokenLossError, InputError
from roigate.domain.settings.model import ModelSettings
from roigate.evidence.join import EvidenceRules
from roigate.evidence.losses import Loss
from roigate.plugins.loss_loader import LossLoader


class RulesByModel(Mapping[str, EvidenceRules]):
    """Loads each loss when it is first needed, so that a broken plugin holds only its own models.

    It does not list those, and raises BrokenLossError if asked for one.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        self._losses = LossLoader(config.folder, config.policy_timeout.total_seconds())
        self._rules: dict[str, EvidenceRules] = {}

    def __getitem__(self, name: str) -> EvidenceRules:
        if name not in self._rules:
            model = self._config.models[name]
            try:
                loss = self._losses.load(model.loss, model.loss_options, name)
            except InputError as error:
                raise BrokenLossError(f"{self._config.path.name}: models.{name}.loss: {error}") from None
            try:
                self._rules[name] = _rules(model, loss)
            except InputError as error:
                raise BrokenLossError(f"{self._config.path.name}: models.{name}.{error}") from None
        return self._rules[name]

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._config.models and self.fault(name) is None

    def __iter__(self) -> Iterator[str]:
        return filter(self.__contains__, self._config.models)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def fault(self, name: str) -> str | None:
        try:
            self[name]
        except BrokenLossError as error:
            return str(error)
        return None

    def hang(self, name: str) -> str | None:
        """What went wrong, if the model's plugin hung or crashed when it last had its rows."""
        return self._losses.hang(name)

    def close(self) -> None:
        self._losses.close()

    def retry_broken(self) -> None:
        """So that a daemon notices when a plugin is mended."""
        self._losses.retry_broken()


def _rules(model: ModelSettings, loss: Loss) -> EvidenceRules:
    # Retention counts from when labels are due, so that a long delay cannot outlast the predictions.
    retention = model.records.retention + model.label_delay
    records, default = model.records, None
    if records.default_label is not None:
        default, fault = loss.read("label", records.default_label)
        if default is None or fault:
            raise InputError(f"records.default_label: {fault or 'it must not stand for a missing value'}")
    return EvidenceRules(
        loss,
        model.window,
        records.sample_rate,
        retention,
        default,
        model.label_delay,
        model.tables is not None,
    )
