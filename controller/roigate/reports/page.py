"""One HTML file that holds everything it needs, and can fetch nothing."""

import base64
import hashlib
import re
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path

import jinja2
from markupsafe import Markup, escape

from roigate.domain.errors import InputError
from roigate.reports.blocks import Block

_ASSETS = {
    "page.css": ("roigate.reports", "static/page.css"),
    "plots.js": ("roigate.reports", "static/plots.js"),
    "plotly.js": ("plotly", "package_data/plotly.min.js"),
}


def render_page(title: str, blocks: Sequence[Block], subtitle: str = "") -> str:
    body = templates().get_template("body.html").render(blocks=blocks)
    scripts = [asset("plotly.js"), asset("plots.js")] if "data-figure='" in body else []
    style = asset("page.css")
    policy = content_policy(scripts=" ".join(map(_digest, scripts)) or "'none'", styles=_digest(style))
    return (
        templates()
        .get_template("report.html")
        .render(title=title, subtitle=subtitle, body=body, style=style, scripts=scripts, policy=policy)
    )


def write_page(path: Path, title: str, blocks: Sequence[Block], subtitle: str = "") -> None:
    try:
        path.write_text(render_page(title, blocks, subtitle), encoding="utf-8", errors="replace")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; name another file") from None


def content_policy(*, scripts: str, styles: str) -> str:
    # Plotly adds an empty style element, and fills it through the CSS object model.
    return (
        f"default-src 'none'; script-src {scripts}; style-src {styles} {_digest('')}; "
        "img-src data:; base-uri 'none'"
    )


@cache
def asset(name: str) -> str:
    package, path = _ASSETS[name]
    return files(package).joinpath(path).read_text(encoding="utf-8")


@cache
def templates(*packages: str) -> jinja2.Environment:
    """The shared templates, with those of `packages`."""
    loaders = [jinja2.PackageLoader(package) for package in (*packages, "roigate.reports")]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    environment.filters["plain"] = lambda value: value if isinstance(value, str) else value.text
    environment.filters["prose"] = _prose
    environment.globals["map_style_ids"] = _map_style_ids
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment


def _prose(text: str) -> Markup:
    """Messages are written for the terminal, with commands and keys in backticks."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(text))))


@cache
def _map_style_ids() -> list[str]:
    """Plotly adds a style sheet for maps, which the policy refuses, unless an element has its id already."""
    return re.findall(r'getElementById\("([0-9a-f]{64})"\)', asset("plotly.js"))


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
