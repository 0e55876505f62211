"""From each model's settings to the rules by which its records become evidence."""

from roigate.config.schema import Config
from roigate.domain.errors import InputError
from roigate.evidence.join import EvidenceRules
from roigate.evidence.losses import Loss
from roigate.plugins.losses import load_loss


def evidence_rules(config: Config) -> dict[str, EvidenceRules]:
    losses: dict[tuple[str, str], Loss] = {}
    rules = {}
    for name, model in config.models.items():
        key = model.loss, model.loss_options.model_dump_json()
        try:
            losses[key] = losses.get(key) or load_loss(model.loss, model.loss_options, config.folder)
        except InputError as error:
            raise InputError(f"{config.path.name}: models.{name}.loss: {error}") from None
        # Retention counts from when labels are due, so that a long delay cannot outlast the predictions.
        retention = model.records.retention + model.label_delay
        rules[name] = EvidenceRules(losses[key], model.window, model.records.sample_rate, retention)
    return rules
