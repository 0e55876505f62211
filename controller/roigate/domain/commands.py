"""roigate's own commands, for a person to paste into a shell."""

import shlex
from pathlib import Path

Command = tuple[str, ...]


def command(verb: str, model: str | None = None, **options: object) -> Command:
    """Its words. An option that is None is left out, and no name can be taken for an option."""
    flags: list[str] = []
    for name, value in options.items():
        if value is not None:
            flags += [f"--{name}={value}"] if str(value).startswith("-") else [f"--{name}", str(value)]
    if model is not None and model.startswith("-"):
        return ("roigate", verb, *flags, "--", model)
    return ("roigate", verb, *([] if model is None else [model]), *flags)


def shell_line(words: Command, config: Path | None = None) -> str:
    """With the `config`, it works from any folder."""
    end = words.index("--") if "--" in words else len(words)
    return shlex.join((*words[:end], *(("--config", str(config)) if config else ()), *words[end:]))
