"""From `roigate.toml` and `ROIGATE_*` variables to a `Config`, or to one message with every fault."""

import hashlib
import os
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from roigate.config.jobs import (
    JOB_TABLES,
    applicable,
    launcher_of,
    launchers_with,
    merged,
    settings_class,
    with_whole_recipes,
)
from roigate.config.schema import Config
from roigate.domain.errors import InputError
from roigate.domain.settings.job import JobSettings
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
    tree = merged(written, variables)
    if not isinstance(defaults, dict):
        raise InputError(f"{path}: defaults: must be a table")
    if isinstance(own := tree.get("models"), dict):
        tree["models"] = _with_defaults(own, defaults)
    try:
        config = Config.model_validate(tree)
    except ValidationError as error:
        faults = dict.fromkeys(
            _describe(fault, path, tree, written, variables, defaults) for fault in error.errors()
        )
        more = [f"and {len(faults) - MAX_FAULTS} more"] if len(faults) > MAX_FAULTS else []
        raise InputError("\n".join([*list(faults)[:MAX_FAULTS], *more])) from None
    if stray := [key for key in defaults if key not in ModelSettings.model_fields]:
        raise InputError(f"{path}: defaults.{stray[0]}: {_unknown(('models', '', stray[0]), tree)}")
    config._path, config._file_digest = path.resolve(), digest
    _find_losses(config)
    return config


def bare_config(path: Path | None, models: Iterable[str] = ()) -> Config:
    """Of a config with faults, only `state` and `work_dir`. The models get no settings of their own."""
    path = path or Path("roigate.toml")
    tree: Tree = {"models": {name: {} for name in models}}
    for key in ("state", "work_dir"):
        if value := os.environ.get(f"ROIGATE_{key.upper()}") or _read(path).get(key):
            tree[key] = str(value)
    config = Config.model_validate(tree)
    config._path = path.resolve()
    return config


def salvage_config(path: Path | None) -> Config:
    """As much as is needed to send an alert, from a config that may have any fault or be gone."""
    path, written, variables, tree = path or Path("roigate.toml"), Tree(), Tree(), Tree()
    with suppress(InputError):
        written = _read(path)
    with suppress(InputError):
        variables = _set_by_variables()
    found = merged(written, variables)
    alerts = found["alerts"] if isinstance(found.get("alerts"), dict) else {}
    for part in ({"work_dir": found.get("work_dir")}, *({"alerts": {key: alerts[key]}} for key in alerts)):
        with suppress(ValidationError):
            Config.model_validate(part)
            tree = merged(tree, part)
    config = Config.model_validate(tree)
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
    """A name must be known. A file that is missing holds its own models, as any broken plugin does."""
    for loss, name in {model.loss: name for name, model in config.models.items()}.items():
        if not (loss.endswith(".py") or loss in LOSS_NAMES or entry_points(group=LOSS_PLUGINS, name=loss)):
            raise InputError(f"{config.path.name}: models.{name}.loss: {no_such_loss(loss)}")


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
    variables = _set_by_variables()
    if isinstance(variables.get("models"), dict) and isinstance(written.get("models"), dict):
        names = {name.lower().replace("-", "_"): name for name in written["models"]}
        names |= {name: name for name in written["models"]}
        if unknown := variables["models"].keys() - names.keys():
            raise InputError(f"ROIGATE_MODELS__{min(unknown).upper()} names no model of the config file")
        variables["models"] = {names[name]: table for name, table in variables["models"].items()}
    return variables


def _set_by_variables() -> Tree:
    """The library that reads them is slow to import, and most installations set none."""
    settings = tuple(f"roigate_{name}" for name in Config.model_fields)
    if not any(variable.lower().startswith(settings) for variable in os.environ):
        return {}
    from roigate.config.variables import read_variables

    return read_variables()


def _tables() -> list[str]:
    return [name for name, field in Config.model_fields.items() if table_in(field.annotation)]


def _with_defaults(models: Tree, defaults: Tree) -> Tree:
    """A default for one launcher, such as EC2's `image`, is not applied to a model on another."""
    whole = {name: merged(defaults, table) for name, table in models.items()}
    for key in (key for key in JOB_TABLES if isinstance(defaults.get(key), dict)):
        names = [name for name, table in whole.items() if _holds(table, [key], table=True)]
        in_use = {launcher_of(table[key]) for table in (defaults, *(whole[name] for name in names))}
        for name in names:
            own = models[name].get(key, {})
            # An unknown launcher is reported with the other faults.
            with suppress(InputError):
                whole[name][key] = merged(applicable(defaults[key], own, in_use), own)
    return whole


def _describe(
    fault: Mapping[str, Any], path: Path, tree: Tree, written: Tree, variables: Tree, defaults: Tree
) -> str:
    location = tuple(str(part) for part in fault["loc"] if part != "[key]")
    message = fault["msg"].removeprefix("Value error, ").replace("Input should", "should")
    if fault["type"] == "extra_forbidden":
        message = _unknown(location, tree)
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


def _unknown(location: Sequence[str], tree: Any) -> str:
    table: type[BaseModel] = Config
    parts = list(location[:-1])
    while parts:
        key, tree = parts[0], with_whole_recipes(tree)
        annotation = table.model_fields[key].annotation
        table = table_in(annotation) or table
        # The next part of a dict or list of tables is a name or a position, not a key.
        taken = 2 if getattr(annotation, "__origin__", None) in (dict, list, tuple) else 1
        for part in parts[:taken]:
            tree = tree.get(part, {}) if isinstance(tree, dict) else {}
        parts = parts[taken:]
        if issubclass(table, JobSettings):
            table = settings_class(tree, score=key == "score")
    if issubclass(table, JobSettings) and (others := launchers_with(location[-1])):
        return (
            f"the {launcher_of(tree)} launcher has no such key, and would ignore it: "
            f'remove it, or set launcher = "{others[0]}"'
        )
    keys = [*table.model_fields, *(["defaults"] if table is Config else [])]
    near = get_close_matches(location[-1].lower(), keys, n=1, cutoff=0.5)
    return f"unknown key; did you mean {near[0]}?" if near else f"unknown key; use one of {', '.join(keys)}"


def table_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(table_in, get_args(annotation))), None)
