"""The part of `roigate check` that asks AWS."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from roigate.domain.settings.job import JobSettings
from roigate.launchers.aws.errors import AwsError
from roigate.launchers.aws.preflight import Trial, try_ec2, try_sagemaker
from roigate.wiring.app import App
from roigate.wiring.launchers import aws_context, ec2_launcher, jobs_on


def preflight(app: App, now: datetime) -> Iterator[Trial]:
    """A dry run needs nothing of AWS, so what would stop a live one is only a warning there."""
    config = app.config
    ec2, sagemaker = (_distinct(jobs_on(name, config)) for name in ("ec2", "sagemaker"))
    if not (ec2 or sagemaker):
        return
    trials: list[Trial] = []
    if ec2 and (unset := config.aws.unset_for_workers()):
        trials.append(Trial("error", "aws", f"{unset}, so access to AWS was not tried"))
    elif config.dry_run and not config.aws.bucket:
        trials.append(Trial("warning", "aws", "access was not tried: run this with ROIGATE_DRY_RUN=false"))
    else:
        context = aws_context(config, app.ledger)
        try:
            trials += try_ec2(ec2_launcher(context, lambda: app.prices), ec2, now) if ec2 else ()
            trials += try_sagemaker(context, sagemaker)
        except AwsError as error:
            trials.append(Trial("error", "aws", str(error)))
        if all(trial.level != "error" for trial in trials):
            done = ["a DryRun launch passed"] * bool(ec2) + ["each pipeline was found"] * bool(sagemaker)
            trials.append(Trial("ok", "aws", f"{' and '.join(done)} in {config.aws.region}"))
    for trial in dict.fromkeys(trials):
        yield replace(trial, level="warning") if config.dry_run and trial.level == "error" else trial


def _distinct(jobs: dict[str, JobSettings]) -> dict[str, JobSettings]:
    """A fleet's models mostly share one kind of worker, which is tried once."""
    first = {
        job.model_dump_json(exclude={"command", "extra_usd"}): key for key, job in reversed(jobs.items())
    }
    return {key: jobs[key] for key in sorted(first.values())}
