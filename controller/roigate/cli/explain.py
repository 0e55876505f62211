"""`roigate explain`."""

from typing import TYPE_CHECKING, Annotated

import typer

from roigate.cli.output import ConfigOption, JsonOption, ModelArgument, print_json, say
from roigate.domain.formatting import counted, when

if TYPE_CHECKING:
    from roigate.domain.decisions import DecisionEntry, DecisionInputs


def explain(
    model: ModelArgument,
    last: Annotated[int, typer.Option(min=1, max=100_000, help="How many decisions to list.")] = 5,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show why the latest decision was made, what it rested on, and those before it. Times are UTC."""
    from roigate.config.load import model_settings
    from roigate.wiring.app import App

    with App.from_file(config) as app:
        model_settings(app.config, model)
        with app.ledger.read() as tx:
            entries = tx.decisions.latest(model, last)
            inputs = tx.decisions.inputs(entries[0].id) if entries else None
    if as_json:
        print_json({"model": model, "decisions": entries, "inputs": inputs})
    elif inputs is None:
        say(f"Nothing has been decided for {model} yet: run `roigate tick`.")
    else:
        say(f"{model} at {when(entries[0].time)}: {verdict(entries[0])}\n{entries[0].decision.reason}\n")
        for label, text in _grounds(entries[0], inputs).items():
            say(f"  {label:<14}{text}")
        if len(entries) > 1:
            say("\nBefore that")
        for entry in entries[1:]:
            say(f"  {when(entry.time)}  {verdict(entry)}. {entry.decision.reason}")


def verdict(entry: "DecisionEntry") -> str:
    decision, quote = entry.decision, entry.quote
    words = "hold"
    if decision.retrain and quote is not None:
        words = (
            "retrain"
            if quote.launches
            else "would retrain (dry run)"
            if quote.launcher
            else "retrain advised"
        )
    words += f" by {decision.recipe}" if decision.retrain and decision.recipe else ""
    return words + (f", serve {decision.serve}" if decision.serve else "")


def _grounds(entry: "DecisionEntry", inputs: "DecisionInputs") -> dict[str, str]:
    from roigate_policies.money import dollars, range_note, usd

    snapshot, funds, proposal = inputs.situation.snapshot, inputs.funds, entry.advice.proposal
    said = "was not asked" if not entry.advice.error else "failed"
    if proposal is not None:
        said = f"proposed to {'retrain' if proposal.retrain else 'hold'}"
    lines = {"policy": f"{entry.policy} {said}", "guard": entry.decision.guard or "none overruled it"}
    if proposal is not None and proposal.net_usd is not None:
        span = range_note(proposal.net_range_usd)
        lines["net return"] = f"{usd(proposal.net_usd)} from a retrain now{span}"
    if entry.quote is not None:
        lines["quote"] = entry.quote.describe()
    lines["serving"] = f"{snapshot.serving}; the newest version is {counted(snapshot.age, 'window')} old"
    if entry.decision.serve and not snapshot.can_switch:
        lines["advice"] = f"serve {entry.decision.serve}; roigate needs a promote command to do that itself"
    lines["evidence"] = (
        f"{counted(len(snapshot.windows), 'window')}; {snapshot.missing_windows} of the latest are missing"
    )
    if entry.decision.score:
        lines["to score"] = ", ".join(entry.decision.score)
    cap = "no cap" if funds.monthly_usd is None else f"cap {usd(funds.monthly_usd)}"
    lines["budget"] = f"{dollars(funds.committed_usd)} spent or reserved this month, {cap}"
    lines["config hash"] = entry.config_hash
    if entry.job_id:
        lines["job"] = entry.job_id
    return lines
