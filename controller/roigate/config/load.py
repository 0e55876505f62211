"""From `roigate.toml` and `ROIGATE_*` variables to a `Config`, or to one message with every fault."""

import hashlib
import os
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_settings import EnvSettingsSource, SettingsError

from roigate.config.schema import Config
from roigate.domain.errors import InputError
from roigate.domain.settings.loss import LOSS_NAMES, LOSS_PLUGINS, no_such_loss
from roigate.domain.settings.model import ModelSettings

MAX_BYTES = 16 * 2**20
MAX_FAULTS = 10
_JOB_VARIABLES = {
    "model",
    "version",
    "output",
    "input",
    "checkpoint",
    "previous",
    "previous_version",
    "data_until",
}

Tree = dict[str, Any]


def load_config(path: Path | None = None) -> Config:
    path = path or Path("roigate.toml")
    written = _read(path)
    digest = hashlib.sha256(repr(written).encode()).hexdigest()[:16]
    defaults = written.pop("defaults", {})
    variables = _variables(written)
    tree = _merged(written, variables)
    if not isinstance(defaults, dict):
        raise InputError(f"{path}: defaults: must be a table")
    if isinstance(own := tree.get("models"), dict):
        tree["models"] = {name: _merged(defaults, table) for name, table in own.items()}
    try:
        config = Config.model_validate(tree)
    except ValidationError as error:
        faults = dict.fromkeys(
            _describe(fault, path, written, variables, defaults) for fault in error.errors()
        )
        more = [f"and {len(faults) - MAX_FAULTS} more"] if len(faults) > MAX_FAULTS else []
        raise InputError("\n".join([*list(faults)[:MAX_FAULTS], *more])) from None
    if stray := [key for key in defaults if key not in ModelSettings.model_fields]:
        raise InputError(f"{path}: defaults.{stray[0]}: {_unknown(('models', '', stray[0]))}")
    config._path, config._file_digest = path.resolve(), digest
    _find_losses(config)
    return config


def bare_config(path: Path | None, models: Iterable[str] = ()) -> Config:
    """Of a config with faults, only where its ledger is. The models get no settings of their own."""
    path = path or Path("roigate.toml")
    state = os.environ.get("ROIGATE_STATE") or _read(path).get("state")
    tree: Tree = {"models": {name: {} for name in models}}
    config = Config.model_validate(tree if state is None else tree | {"state": str(state)})
    config._path = path.resolve()
    return config


def model_settings(config: Config, name: str) -> ModelSettings:
    """A model that a user has named."""
    if name not in config.models:
        near = get_close_matches(name, config.models, n=1)
        known = ", ".join(list(config.models)[:10]) or "none"
        mend = f"did you mean {near[0]!r}?" if near else f"its models are: {known}"
        raise InputError(f"{config.path.name} has no model {name[:130]!r}; {mend}")
    return config.models[name]


def _find_losses(config: Config) -> None:
    """A plugin must exist, but is run only by the commands that need it."""
    for loss, name in {model.loss: name for name, model in config.models.items()}.items():
        key = f"{config.path.name}: models.{name}.loss"
        if loss.endswith(".py"):
            if not os.path.isfile(config.folder / loss):  # noqa: PTH113 - pathlib's raises for a long name
                raise InputError(f"{key}: there is no file {config.folder / loss}")
        elif loss not in LOSS_NAMES and not entry_points(group=LOSS_PLUGINS, name=loss):
            raise InputError(f"{key}: {no_such_loss(loss)}")


def _read(path: Path) -> Tree:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_BYTES // 2**20} MiB for a config")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        raise InputError(f"{path} does not exist: run `roigate init`, or pass --config PATH") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None


def _variables(written: Tree) -> Tree:
    """A misspelt variable is refused, since a cap that is silently not set is a broken cap."""
    for variable in os.environ:
        key = variable.lower().removeprefix("roigate_").partition("__")[0]
        if not variable.upper().startswith("ROIGATE_") or key in {*Config.model_fields, *_JOB_VARIABLES}:
            continue
        near = [f"{name}__{key[len(name) + 1 :]}" for name in _tables() if key.startswith(f"{name}_")]
        if near := near or get_close_matches(key, Config.model_fields, n=1, cutoff=0.8):
            raise InputError(f"{variable} is not a setting; did you mean ROIGATE_{near[0].upper()}?")
    try:
        variables = EnvSettingsSource(Config)()
    except SettingsError as error:
        raise InputError(f"a ROIGATE_ variable for a list or table must hold JSON: {error}") from None
    if isinstance(variables.get("models"), dict) and isinstance(written.get("models"), dict):
        names = {name.lower().replace("-", "_"): name for name in written["models"]}
        names |= {name: name for name in written["models"]}
        if unknown := variables["models"].keys() - names.keys():
            raise InputError(f"ROIGATE_MODELS__{min(unknown).upper()} names no model of the config file")
        variables["models"] = {names[name]: table for name, table in variables["models"].items()}
    return variables


def _tables() -> list[str]:
    return [name for name, field in Config.model_fields.items() if table_in(field.annotation)]


def _merged(under: Any, over: Any) -> Any:
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    return under | {key: _merged(under.get(key), value) for key, value in over.items()}


def _describe(fault: Mapping[str, Any], path: Path, written: Tree, variables: Tree, defaults: Tree) -> str:
    location = tuple(str(part) for part in fault["loc"] if part != "[key]")
    message = fault["msg"].removeprefix("Value error, ").replace("Input should", "should")
    if fault["type"] == "extra_forbidden":
        message = _unknown(location)
    elif fault["type"] == "tuple_type":
        message = 'should be a list, such as ["one", "two"]'
    elif fault["type"] in ("model_type", "dict_type"):
        message = "should be a table"
    if location and _holds(variables, location) and not _holds(written, location, table=True):
        return f"ROIGATE_{'__'.join(location).upper()}: {message}"
    if len(location) > 2 and not _holds(written, location) and _holds(defaults, location[2:]):
        location = ("defaults", *location[2:])
    return f"{path}: {'.'.join(location)}: {message}" if location else f"{path}: {message}"


def _holds(tree: Any, location: Sequence[str], *, table: bool = False) -> bool:
    for key in location:
        if not isinstance(tree, dict) or key not in tree:
            return False
        tree = tree[key]
    return isinstance(tree, dict) or not table


def _unknown(location: Sequence[str]) -> str:
    table: type[BaseModel] = Config
    parts = list(location[:-1])
    while parts:
        annotation = table.model_fields[parts.pop(0)].annotation
        table = table_in(annotation) or table
        # The next part of a dict or list of tables is a name or a position, not a key.
        if getattr(annotation, "__origin__", None) in (dict, list, tuple):
            parts = parts[1:]
    keys = [*table.model_fields, *(["defaults"] if table is Config else [])]
    near = get_close_matches(location[-1].lower(), keys, n=1, cutoff=0.5)
    return f"unknown key; did you mean {near[0]}?" if near else f"unknown key; use one of {', '.join(keys)}"


def table_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(table_in, get_args(annotation))), None)
