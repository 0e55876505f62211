"""What roigate last saw of a registered model. MLflow itself keeps no history of an alias."""

from datetime import datetime

import msgspec

from roigate.domain.settings.registry import RegistrySettings


class RegistryState(msgspec.Struct, frozen=True):
    highest: int = 0
    """Every version up to this number is in the ledger."""
    aliased: str | None = None
    """Where the alias was last seen, or put."""
    moved_at: datetime | None = None
    """When it was last found to have been moved by someone else."""

    @staticmethod
    def key(settings: RegistrySettings) -> str:
        return f"registry {settings.key}"

    @staticmethod
    def of(stored: str | None) -> "RegistryState":
        return msgspec.json.decode(stored or "{}", type=RegistryState)

    def with_changes(self, **changes: object) -> str:
        """The text to store."""
        return msgspec.json.encode(msgspec.structs.replace(self, **changes)).decode()
