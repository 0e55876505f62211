"""The settings that `ROIGATE_*` variables hold, as a tree like the config file's."""

from typing import Any

from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from roigate.config.schema import Config
from roigate.domain.errors import InputError


class _Settings(Config, BaseSettings):
    """Only its fields are read. `load_config` validates, since `[defaults]` comes after the variables."""

    model_config = SettingsConfigDict(env_prefix="ROIGATE_", env_nested_delimiter="__", defer_build=True)


class _Variables(EnvSettingsSource):
    def decode_complex_value(self, field_name: str, field: Any, value: Any) -> Any:
        """A launcher's own key has no known type yet, and `3.10` must not be read as a number."""
        if field is None and not str(value).lstrip().startswith(("[", "{")):
            return value
        return super().decode_complex_value(field_name, field, value)


def read_variables() -> dict[str, Any]:
    try:
        return _Variables(_Settings)()
    except SettingsError as error:
        raise InputError(f"a ROIGATE_ variable for a list or table must hold JSON: {error}") from None
