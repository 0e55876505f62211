"""Tagging registered versions with their cost, recipe and measured return."""

from collections.abc import Sequence
from itertools import islice

from roigate.audit.results import Returns
from roigate.domain.settings.registry import RegistrySettings
from roigate.domain.state import VersionEntry
from roigate.model_registry.mlflow import PAGE, RegisteredModel


def tag_versions(
    registry: RegistrySettings, versions: Sequence[VersionEntry], returns: Returns | None
) -> None:
    """Of the latest versions. A figure that is not known gets no tag, and one that is unchanged no call."""
    model, known = RegisteredModel(registry), {version.name: version for version in versions}
    episodes = {episode.version: episode for episode in returns.episodes} if returns else {}
    for registered in islice(model.newest_first(), PAGE):
        if (version := known.get(registered.name)) is None:
            continue
        episode = episodes.get(version.name)
        tags = {
            "cost_usd": _figure(
                version.cost_usd if version.cost_usd is not None else episode.cost_usd if episode else None
            ),
            "recipe": version.recipe,
            "gain_usd": _figure(episode.gain_usd if episode else None),
            "roi": _figure(episode.roi if episode else None),
            "rejected": version.rejection,
        }
        for key, value in tags.items():
            if value is not None and registered.tags.get(f"roigate.{key}") != value:
                model.tag(version.name, f"roigate.{key}", value)


def _figure(value: float | None) -> str | None:
    return None if value is None else f"{value:.2f}"
