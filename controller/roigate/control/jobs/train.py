"""The train job that carries out a decision."""

from roigate.control.candidates import Candidate
from roigate.control.observe import UNNAMED
from roigate.domain.decisions import Decision
from roigate.domain.jobs import Job, Quote


def training_job(job_id: str, candidate: Candidate, quote: Quote, decision: Decision) -> Job:
    snapshot, serving = candidate.context.snapshot, candidate.seen.serving_version
    version = f"{snapshot.now:%Y%m%d-%H%M}-{job_id[-4:]}"
    return Job(
        id=job_id,
        model=snapshot.model,
        kind="train",
        version=version,
        created_at=snapshot.now,
        quote=quote,
        settings=candidate.settings.train_by(decision.recipe).frozen(),
        environment={
            "ROIGATE_MODEL": snapshot.model,
            "ROIGATE_VERSION": version,
            "ROIGATE_PREVIOUS": serving.artifact or "",
            "ROIGATE_PREVIOUS_VERSION": "" if serving.name == UNNAMED else serving.name,
            "ROIGATE_DATA_UNTIL": f"{snapshot.now - candidate.settings.label_delay:%Y-%m-%dT%H:%M:%S+00:00}",
            "ROIGATE_RECIPE": decision.recipe or "",
        },
        recipe=decision.recipe,
        challenger=decision.challenger,
        needs_promotion=candidate.settings.can_promote,
        staleness_usd_per_hour=candidate.staleness_usd_per_hour,
    )
