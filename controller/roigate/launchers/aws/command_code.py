"""Finding a command's code in a folder: its script or module, what that uses, and its requirements."""

# Unlike pathlib, os.path answers False for a word that is too long to be a path.
# ruff: noqa: PTH112, PTH113

import os
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from pathlib import Path

from roigate.launchers.aws.python_imports import module_files, references
from roigate.launchers.masking import Mask

MAX_READ_BYTES = 2**22

_SHELL = (".sh", ".bash", ".zsh", ".mk")
_CODE = (".py", ".ipynb", ".r", ".jl", ".js", ".mjs", ".ts", ".rb", ".pl", ".lua", ".jar", *_SHELL)
_INTERPRETER = re.compile(r"python[\d.]*|(ba|z|da)?sh|Rscript|julia|node|ruby|perl")
_PROJECT = ("pyproject.toml", "setup.py", "setup.cfg")
_TOOL_FILES = {
    "make": ("Makefile", "makefile", "GNUmakefile"),
    "uv": ("pyproject.toml", "uv.lock"),
    "poetry": ("pyproject.toml", "poetry.lock"),
    "pipenv": ("Pipfile", "Pipfile.lock"),
}
_COMMENT = re.compile(r"(?:^|\s)#.*")
_WORD = re.compile(r"""[^\s"'`;&|<>()=,]+""")
_VARIABLE_FOLDER = re.compile(r"^(\$\{?[^/]*|(?=/))/")


class CommandCode:
    """Paths are as the command would use them, with no link resolved. None is outside the folder."""

    def __init__(self, folder: Path, command: Sequence[str], left_out: Callable[[Path], bool]) -> None:
        self.files: set[Path] = set()
        self.named: set[Path] = set()
        """Files that the command or its code names, and that are not to be sent unasked."""
        self._folder, self._left_out = folder, left_out
        self._roots = [folder, folder / "src"]
        """Where modules and scripts are looked for."""
        self._pending: list[tuple[Path, Callable[[Path, bytes], None]]] = []
        self._modules: set[tuple[str, Path]] = set()
        self._command = command
        if command and "/" in command[0]:
            self._add(folder / command[0], self._script)
        self._words(command, folder)
        for option, text in pairwise(command):
            if re.fullmatch(r"-\w*c", option):
                self._shell(folder / "-c", os.fsencode(text))
                self._python(folder / "-c", os.fsencode(text))
        self._add(folder / "requirements.txt", self._requirements)
        self._follow()
        self.named -= self.files

    def _follow(self) -> None:
        tried: set[tuple[str, Path, int]] = set()
        while True:
            while self._pending:
                path, read = self._pending.pop()
                read(path, _head(path, MAX_READ_BYTES))
            # A file that is read later may add a root in which an earlier import is found.
            if not (wanted := {(*each, len(self._roots)) for each in self._modules} - tried):
                return
            tried |= wanted
            for module, importer, _ in wanted:
                for path in module_files(module, importer, self._roots):
                    self._add(path, self._python if path.suffix == ".py" else None)

    def _add(self, path: Path, read: Callable[[Path, bytes], None] | None) -> None:
        path = Path(os.path.normpath(path))
        if path in self.files or not self._holds(path):
            return
        if self._left_out(path):
            self.named.add(path)
            return
        self.files.add(path)
        if read:
            self._pending.append((path, read))

    def _holds(self, path: Path) -> bool:
        return path.is_relative_to(self._folder) and os.path.isfile(path)

    def _add_root(self, path: Path) -> None:
        path = Path(os.path.normpath(path))
        if path not in self._roots and path.is_relative_to(self._folder) and os.path.isdir(path):
            self._roots.append(path)

    def _import(self, module: str, importer: Path) -> None:
        self._modules.add((module, importer if module.startswith(".") else self._folder))

    def _words(self, words: Sequence[str], here: Path) -> None:
        """Of a command line, or of a script in the folder `here`."""
        for before, word in pairwise(["", *words]):
            name, _, value = word.rpartition("=")
            if before in ("cd", "pushd", "-C", "PYTHONPATH") or name == "PYTHONPATH":
                for part in value.split(":"):
                    self._add_root(self._folder / _VARIABLE_FOLDER.sub("", part))
            elif before in ("-m", "--module"):
                self._import(f"{word}.__main__", here)
            elif before in ("-r", "--requirement") and word.endswith((".txt", ".in")):
                self._add(self._folder / word, self._requirements)
            elif before in ("install", "-e") and word.startswith("."):
                self._project(self._folder / word.partition("[")[0])
            for tool_file in _TOOL_FILES.get(word, ()):
                self._add(self._folder / tool_file, self._shell if word == "make" else None)
            self._name(value, here, run=bool(_INTERPRETER.fullmatch(before.rpartition("/")[2])))

    def _name(self, word: str, here: Path, run: bool = False) -> None:
        """A word that may be a path. With `run`, an interpreter is given it, whatever it is called."""
        if not word or "\0" in word:
            return
        for folder in dict.fromkeys((*self._roots, here)):
            path = Path(os.path.normpath(folder / _VARIABLE_FOLDER.sub("", word)))
            if run and os.path.isdir(path):
                path /= "__main__.py"
            if not self._holds(path) or path in self.files:
                continue
            if (
                self._left_out(path)
                or not (run or _is_code(path))
                or (word not in self._command and _sets_a_secret(path))
            ):
                self.named.add(path)
            else:
                self._add(path, self._script)

    def _script(self, path: Path, content: bytes) -> None:
        self._add_root(path.parent)
        if b"\0" in content[:1_024]:
            return
        if path.suffix == ".ipynb":
            content = re.sub(rb'(?m)^\s*"|(\\n)?",?$', b"", content)
        if path.suffix != ".py":
            self._shell(path, content)
        self._python(path, content)

    def _shell(self, path: Path, content: bytes) -> None:
        self._words(_WORD.findall(_COMMENT.sub("", os.fsdecode(content))), path.parent)

    def _python(self, path: Path, content: bytes) -> None:
        found = references(content)
        for module in found.modules:
            self._import(module, path)
        for text in found.search_paths:
            for base in (self._folder, *path.parents[:2]):
                self._add_root(base / text.strip("/"))
        for text in found.texts:
            # Such as a script that it runs in a subprocess, or a file that it opens.
            for word in text.split() if re.match(r"(python[\d.]*|sh|bash) ", text) else [text]:
                if "." in word:
                    self._name(word, path.parent)

    def _requirements(self, path: Path, content: bytes) -> None:
        for line in _COMMENT.sub("", content.decode("utf-8-sig", errors="replace")).splitlines():
            if included := re.match(r"\s*(?:-[rc]|--requirement|--constraint)[ =]*(\S+)", line):
                self._add(path.parent / included[1], self._requirements)
            elif local := re.match(r"\s*(?:-e\s*|--editable[ =]+)?(?:file:)?([\w./+-]+)", line):
                if local[1].endswith((".whl", ".tar.gz", ".zip")):
                    self._add(self._folder / local[1], None)
                elif "/" in local[1] or local[1] == ".":
                    self._project(self._folder / local[1])

    def _project(self, folder: Path) -> None:
        """One that pip installs from a folder: its description and its packages."""
        if not any(os.path.isfile(folder / name) for name in _PROJECT):
            return
        for path in (*(folder / name for name in _PROJECT), *folder.glob("README*"), *folder.glob("LICEN*")):
            self._add(path, self._python if path.suffix == ".py" else None)
        for root in (folder, folder / "src"):
            self._add_root(root)
            self._add_all(path for init in root.glob("*/__init__.py") for path in init.parent.rglob("*.py"))

    def _add_all(self, paths: Iterable[Path]) -> None:
        for path in paths:
            self._add(path, self._python)


def arguments(command: Sequence[str]) -> set[str]:
    """Each word of a command that may be a path: also an option's value, and a word of a shell's text."""
    words = [word for part in command for word in (part, part.partition("=")[2], *_WORD.findall(part))]
    return set(map(os.path.normpath, words))


def _head(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def _is_code(path: Path) -> bool:
    return path.suffix.lower() in _CODE or _head(path, 4).startswith((b"#!", b"\x7fELF"))


def _sets_a_secret(path: Path) -> bool:
    """Such as the `env.sh` that a script reads its keys from."""
    if path.suffix not in ("", *_SHELL):
        return False
    lines = re.findall(rb"(?m)^\s*(?:export +)?\w+=[^$`\n]*$", _head(path, MAX_READ_BYTES))
    return any(Mask().whole(line) != line for line in lines)
