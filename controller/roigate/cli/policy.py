"""`roigate policy`: list the policies, start a plugin, and check one."""

from typing import Annotated, Any

import typer

from roigate.cli.output import JsonOption, print_json, say

app = typer.Typer(help="List, write and check retraining policies.", no_args_is_help=True)


@app.command("list")
def list_policies(as_json: JsonOption = False) -> None:
    """Show the built-in and installed policies with their parameters."""
    from roigate.domain.errors import InputError
    from roigate.plugins.policies import policy_names

    listed, faults = [], []
    for name in policy_names():
        try:
            listed.append(_listing(name))
        except InputError as error:
            faults.append(str(error))
    if as_json:
        print_json({"policies": listed, "errors": faults})
    else:
        for policy in listed:
            source = "" if policy["built_in"] else f" ({policy['source']})"
            say(f"{policy['name']}{source}: {policy['summary']}")
            for parameter in policy["parameters"]:
                default = "" if parameter["default"] is None else f"={parameter['default']}"
                note = "Required. " if parameter["required"] else ""
                say(f"    {parameter['name'] + default:<24}{note}{parameter['description'] or ''}".rstrip())
        say("\nName one as periodic:every=5, or a file of your own as ./my_policy.py:a=1,b=2.")
    if faults:
        raise InputError("\n".join(faults))


@app.command()
def new(
    name: Annotated[str, typer.Argument(help="Letters, digits, - and _. The file is NAME.py.")],
    as_json: JsonOption = False,
) -> None:
    """Write a working policy to NAME.py, for you to change."""
    import re
    from importlib.resources import files
    from pathlib import Path
    from string import Template

    from roigate.domain.errors import InputError
    from roigate.plugins.policies import policy_names

    name = name.removesuffix(".py")
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", name):
        raise InputError(
            f"{name!r} cannot name a policy: use a letter, then up to 63 letters, digits, - or _"
        )
    if name in policy_names():
        raise InputError(f"the name {name!r} is taken by a policy in `roigate policy list`; choose another")
    template = Template(files("roigate.cli").joinpath("policy_starter.txt").read_text(encoding="utf-8"))
    class_name = re.sub(r"[-_]", "", name.title()) + "Policy"
    path = Path(f"{name}.py")
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(template.substitute(name=name, class_name=class_name))
    except FileExistsError:
        raise InputError(f"{path} already exists; choose another name, or move it away") from None
    if as_json:
        print_json({"name": name, "path": str(path)})
    else:
        say(f"Wrote {path}. Edit it, and run: roigate policy check {path}")
        say(f'To use it, set policy = "./{path}" in roigate.toml, or pass --policy ./{path} to simulate.')


@app.command()
def check(
    spec: Annotated[
        str, typer.Argument(metavar="PATH", help="A file or a policy's name, with any parameters.")
    ],
    timeout: Annotated[float, typer.Option(min=0.01, max=3600, help="Seconds allowed for one call.")] = 5.0,
    as_json: JsonOption = False,
) -> None:
    """Check that a policy is deterministic, survives a restart and copes with poor evidence."""
    from contextlib import ExitStack
    from pathlib import Path

    from roigate.domain.errors import RoigateError
    from roigate.plugins.sandbox import Sandbox
    from roigate_policies.conformance import findings
    from roigate_policies.rehearsal import Propose

    with ExitStack() as running:

        def start() -> Propose:
            sandbox = running.enter_context(Sandbox(Path(), timeout_seconds=timeout, show_output=True))
            sandbox.check(spec)
            return sandbox.policy(spec)

        found = findings(start)
    failed = sum(finding.problem is not None for finding in found)
    if as_json:
        checks = [{"name": f.check, "passed": f.problem is None, "problem": f.problem} for f in found]
        print_json({"policy": spec, "passed": not failed, "checks": checks})
    else:
        for finding in found:
            say(f"FAIL  {finding.check}: {finding.problem}" if finding.problem else f"ok    {finding.check}")
        if not failed:
            say(f"{spec} passes all {len(found)} checks.")
    if failed:
        raise RoigateError(f"{spec} fails {failed} of {len(found)} checks")


def _listing(name: str) -> dict[str, Any]:
    from pathlib import Path

    from roigate.plugins.policies import fingerprint, policy_kind, read_spec
    from roigate_policies.registry import BUILT_INS

    kind = policy_kind(read_spec(name), Path())
    parameters = []
    for key, field in kind.model_fields.items():
        default = None if field.is_required() else field.get_default(call_default_factory=True)
        parameters.append(
            {
                "name": key,
                "required": field.is_required(),
                "default": default if isinstance(default, int | float | None) else _text(default),
                "description": field.description,
            }
        )
    return {
        "name": name,
        "built_in": name in BUILT_INS,
        "source": fingerprint(name, Path()),
        "summary": (kind.__doc__ or "").strip().partition("\n")[0],
        "parameters": parameters,
    }


def _text(default: object) -> str:
    """An inner policy is shown by its name."""
    return str(getattr(default, "name", default))
