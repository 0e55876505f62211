"""One registered model in MLflow."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from roigate.domain.settings.registry import RegistrySettings
from roigate.model_registry.transport import RefusedByMlflowError, call

PAGE = 100
_ABSENT = "RESOURCE_DOES_NOT_EXIST"


@dataclass(frozen=True, slots=True, kw_only=True)
class RegisteredVersion:
    name: str
    created_at: datetime
    source: str | None
    run_id: str | None
    ready: bool
    tags: Mapping[str, str]


class RegisteredModel:
    """One that is not registered yet has no versions. Calls raise as `transport.call` does."""

    def __init__(self, settings: RegistrySettings) -> None:
        self._settings = settings

    def exists(self) -> bool:
        return bool(self._find("registered-models/get", name=self._settings.name))

    def aliased(self) -> str | None:
        """The version that the alias marks.

        Search replies leave aliases out, and a missing one is an error.
        """
        model = self._find("registered-models/get", name=self._settings.name).get("registered_model", {})
        marked = (
            each["version"] for each in model.get("aliases", ()) if each["alias"] == self._settings.alias
        )
        return next(marked, None)

    def move_alias(self, version: str) -> None:
        self._post("registered-models/alias", alias=self._settings.alias, version=version)

    def get(self, version: str) -> RegisteredVersion | None:
        if not (version.isascii() and version.isdigit()):
            return None
        found = self._find("model-versions/get", name=self._settings.name, version=version)
        return _version(found["model_version"]) if found else None

    def newest_first(self) -> Iterator[RegisteredVersion]:
        """A version that is registered meanwhile shifts the pages, so one may come twice."""
        name, token = self._settings.name, dict[str, str]()
        quote = '"' if "'" in name else "'"
        asked = {
            "filter": f"name={quote}{name}{quote}",
            "order_by": "version_number DESC",
            "max_results": PAGE,
        }
        while True:
            page = call(self._settings.mlflow, "GET", "model-versions/search", **asked, **token)
            yield from map(_version, page.get("model_versions", ()))
            if not page.get("next_page_token"):
                return
            token = {"page_token": page["next_page_token"]}

    def run_times(self, version: RegisteredVersion) -> tuple[datetime, datetime] | None:
        """When the run that made it began, and when it ended or else registered the version."""
        found = self._find("runs/get", run_id=version.run_id) if version.run_id else {}
        if "start_time" not in (info := found.get("run", {}).get("info", {})):
            return None
        return _time(info["start_time"]), _time(
            info["end_time"]
        ) if "end_time" in info else version.created_at

    def tag(self, version: str, key: str, value: str) -> None:
        self._post("model-versions/set-tag", version=version, key=key, value=value)

    def _post(self, path: str, **arguments: str) -> None:
        call(self._settings.mlflow, "POST", path, name=self._settings.name, **arguments)

    def _find(self, path: str, **arguments: str) -> Any:
        try:
            return call(self._settings.mlflow, "GET", path, **arguments)
        except RefusedByMlflowError as error:
            if error.code != _ABSENT:
                raise
            return {}


def _version(found: Mapping[str, Any]) -> RegisteredVersion:
    return RegisteredVersion(
        name=str(found["version"]),
        created_at=_time(found["creation_timestamp"]),
        source=found.get("source"),
        run_id=found.get("run_id"),
        ready=found.get("status", "READY") == "READY",
        tags={tag["key"]: tag.get("value", "") for tag in found.get("tags", ())},
    )


def _time(milliseconds: int | str) -> datetime:
    return datetime.fromtimestamp(int(milliseconds) / 1_000, UTC)
