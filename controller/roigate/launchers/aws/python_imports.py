"""What a Python file imports and names, read without running it."""

import ast
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

_IMPORT_CALLS = ("import_module", "__import__", "run_module")
_IMPORT_LINE = re.compile(rb"^[ \t]*(from [\w. ]+ import (?:\([^)]*\)|.*)|import .*)", re.MULTILINE)
_UNPARSABLE = (SyntaxError, ValueError, RecursionError, MemoryError)


@dataclass(slots=True)
class References:
    modules: list[str] = field(default_factory=list)
    """Dotted names, with leading dots if relative. `a.*` is every module of the package `a`."""
    search_paths: list[str] = field(default_factory=list)
    """The texts in calls that extend `sys.path`."""
    texts: list[str] = field(default_factory=list)
    """Every short text in it, any of which may name a file."""


def references(source: bytes) -> References:
    found = References()
    for node in (node for tree in _parse(source) for node in ast.walk(tree)):
        match node:
            case ast.Import(names=names):
                found.modules += [each.name for each in names]
            case ast.ImportFrom(module=module, names=names, level=level):
                package = "." * level + (f"{module}." if module else "")
                found.modules += [package + each.name for each in names]
            case ast.Call(func=ast.Attribute(value=ast.Attribute(attr="path"), attr="insert" | "append")):
                found.search_paths += _texts(node)
            case ast.Call(func=ast.Attribute(attr=name) | ast.Name(id=name), args=[first, *_]) if (
                name in _IMPORT_CALLS
            ):
                # Of a name that is put together at run time, only the package is known.
                known = next(_texts(first), "")
                whole = isinstance(first, ast.Constant)
                found.modules.append(known if whole else known[: known.rfind(".") + 1] + "*")
            case ast.Constant(value=str(text)) if len(text) < 256:
                found.texts.append(text)
    return found


def module_files(module: str, importer: Path, roots: Sequence[Path]) -> Iterator[Path]:
    """The files that importing it may run: its own, and each `__init__.py` on the way."""
    level = len(module) - len(module.lstrip("."))
    for folder in importer.parents[level - 1 : level] if level else roots:
        for part in filter(None, module.split(".")):
            if part == "*" and (level or folder not in roots):
                yield from sorted(folder.glob("*.py"))
                yield from sorted(folder.glob("*/__init__.py"))
            if not part.isidentifier():
                break
            yield from (folder / f"{part}.py", *folder.glob(f"{part}.*so"), folder / part / "__init__.py")
            folder /= part


def _parse(source: bytes) -> Iterator[ast.AST]:
    with warnings.catch_warnings(action="ignore"):
        try:
            trees = [ast.parse(source)]
        except _UNPARSABLE:
            # It may be written for a newer Python, whose imports still read the same.
            trees = []
            for statement in _IMPORT_LINE.findall(source):
                with suppress(*_UNPARSABLE):
                    trees.append(ast.parse(statement))
    return iter(trees)


def _texts(node: ast.AST) -> Iterator[str]:
    return (e.value for e in ast.walk(node) if isinstance(e, ast.Constant) and isinstance(e.value, str))
