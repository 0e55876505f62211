"""Finds a policy by its spec: a built-in, an entry point or a file."""

import hashlib
import inspect
import sys
import traceback
from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import EntryPoint, entry_points, version
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from roigate.domain.errors import InputError, PolicyError
from roigate_policies import Policy, Proposal, Snapshot, State
from roigate_policies.registry import BUILT_INS, built_in_kind
from roigate_policies.specs import Spec, configured, parse_spec
from roigate_policies.vetting import vetted

ENTRY_POINT_GROUP = "roigate.policies"

T = TypeVar("T")


def load_policy(spec: str, base: Path) -> Policy:
    """The policy that `spec` names, loaded into this process. A relative path starts at `base`."""
    parsed = read_spec(spec)
    kind = policy_kind(parsed, base)
    try:
        return configured(kind, parsed.parameters)
    except ValueError as error:
        raise InputError(f"policy {spec!r}: {error}") from error
    except Exception as error:
        raise InputError(f"policy {spec!r} could not be set up: {describe(error)}") from error


def vetted_policy(spec: str, base: Path) -> Callable[[Snapshot, State], Proposal]:
    """Its `propose`, in which whatever goes wrong is a PolicyError."""
    return partial(_vetted_proposal, spec, load_policy(spec, base))


def _vetted_proposal(spec: str, policy: Policy, snapshot: Snapshot, state: State) -> Proposal:
    try:
        proposal = policy.propose(snapshot, state)
    except (Exception, SystemExit) as error:
        raise PolicyError(f"policy {spec!r} raised {describe(error)}") from error
    try:
        return vetted(proposal, snapshot)
    except ValueError as error:
        raise PolicyError(f"policy {spec!r} returned nonsense: {error}") from error


def read_spec(spec: str) -> Spec:
    try:
        return parse_spec(spec)
    except ValueError as error:
        raise InputError(f"policy {spec[:200]!r}: {error}") from error


def policy_names() -> list[str]:
    """The built-ins, then the installed plugins."""
    return list(dict.fromkeys([*BUILT_INS, *sorted(point.name for point in _installed())]))


def policy_kind(spec: Spec, base: Path) -> type[Policy]:
    if spec.is_file:
        return _from_file(*_read(spec, base))
    point = _entry_point(spec.name)
    if point is None:
        return built_in_kind(spec.name)
    kind = _imported(point.load, f"policy {spec.name!r} of {_package(point)}")
    if not _is_policy(kind) or getattr(kind, "name", None) != spec.name:
        raise InputError(
            f"{point.value} of {_package(point)} must be a subclass of roigate_policies.Policy "
            f'with a propose method and name = "{spec.name}", like its entry point'
        )
    found: type[Policy] = kind
    return found


def fingerprint(spec: str, base: Path) -> str:
    """Names the code behind a spec without running it: a file's hash, or a package and its version."""
    parsed = read_spec(spec)
    if parsed.is_file:
        return _digest(_read(parsed, base)[1])
    point = _entry_point(parsed.name)
    return _own_package() if point is None else _package(point)


def describe(error: BaseException) -> str:
    """An exception on one line, with the last place outside Python and its libraries that it passed."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    own = [f for f in frames if not f.filename.startswith(("<", sys.prefix, sys.base_prefix, __file__))]
    place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {str(error)[:500]}".removesuffix(": ") + place


@cache
def _installed() -> tuple[EntryPoint, ...]:
    return tuple(entry_points(group=ENTRY_POINT_GROUP))


@cache
def _own_package() -> str:
    return f"roigate {version('roigate')}"


@cache
def _package(point: EntryPoint) -> str:
    return f"{point.dist.name} {point.dist.version}" if point.dist else point.value


def _entry_point(name: str) -> EntryPoint | None:
    """None for a built-in."""
    points = [point for point in _installed() if point.name == name]
    owners = ["roigate"] * (name in BUILT_INS) + sorted(map(_package, points))
    if len(owners) > 1:
        raise InputError(f"policy {name!r} is defined by {' and by '.join(owners)}; rename or uninstall one")
    if not owners:
        raise InputError(
            f"there is no policy {name!r}. Use one of {', '.join(policy_names())}, or the path of a .py file"
        )
    return points[0] if points else None


def _read(spec: Spec, base: Path) -> tuple[Path, bytes]:
    path = base / spec.name
    try:
        if not path.is_file():
            raise InputError(f"there is no policy file {path}; `roigate policy new NAME` writes one")
        return path.resolve(), path.read_bytes()
    except OSError as error:
        raise InputError(f"policy file {path} cannot be read: {error.strerror}") from error


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


@cache
def _from_file(path: Path, source: bytes) -> type[Policy]:
    # Compiled from the bytes in hand: Python's bytecode cache can miss an edit made within a second.
    module = ModuleType(f"roigate_plugin_{_digest(bytes(path) + source)}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    _imported(lambda: exec(compile(source, path, "exec"), vars(module)), f"policy file {path}")
    kinds: list[type[Policy]] = [
        value
        for value in vars(module).values()
        if _is_policy(value) and value.__module__ == module.__name__ and "name" in vars(value)
    ]
    if len(set(kinds)) != 1:
        raise InputError(
            f"policy file {path} must define one subclass of roigate_policies.Policy with a name and a "
            f"propose method, and it has {', '.join(kind.__name__ for kind in kinds) or 'none'}"
        )
    if kinds[0].name in policy_names():
        raise InputError(f"policy file {path}: the name {kinds[0].name!r} is taken; choose another")
    return kinds[0]


def _is_policy(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, Policy) and not inspect.isabstract(value)


def _imported(load: Callable[[], T], what: str) -> T:
    try:
        return load()
    except (Exception, SystemExit) as error:
        raise InputError(f"{what} could not be imported: {describe(error)}") from error
