"""An audit as one HTML file."""

from collections.abc import Iterable

from roigate.audit.results import Audit, AuditFinding, ModelAudit, Verdict
from roigate.audit.summary import loss_values
from roigate.domain.formatting import when
from roigate.reports.audit import savings, tables
from roigate.reports.blocks import Block, Cell, Plots, Section, Table, Text, Tone
from roigate.reports.page import render_page
from roigate.reports.return_plots import interval_plot, roi_plot, spend_plot, staleness_plot

TONES: dict[Verdict, Tone] = {"keep": "good", "slow-down": "busy", "speed-up": "warn", "cannot-tell": "quiet"}
UNFOLDED_MODELS = 3
LISTED_EPISODES = 60


def as_html(audit: Audit) -> str:
    models = tables.by_saving(audit)
    fleet = tables.fleet(models)
    # On a page there is room for the problem below the verdict.
    start = fleet.text_columns
    rows: list[list[str | Cell]] = [
        [Cell(model.model, link=f"#model-{place}"), verdict_cell(model), *row[start:]]
        for place, (model, row) in enumerate(zip(models, fleet.rows, strict=True))
    ]
    header = [name.capitalize() for name in (*fleet.header[:2], *fleet.header[start:])]
    saved = savings.headline([model.savings for model in models])
    blocks: list[Block] = [
        *(Text(line) for line in (saved, tables.headline(audit)) if line),
        Table(header, rows, text_columns=2, empty="There is nothing to audit."),
        Text(tables.LEGEND, "quiet"),
        *_warnings(audit.findings),
    ]
    if audit.verify:
        blocks += [Text(tables.replay_line(audit.verify)), *_warnings(audit.verify.differences)]
    blocks += [
        Section(model.model, _model(model), anchor=f"model-{place}", folded=len(models) > UNFOLDED_MODELS)
        for place, model in enumerate(models)
    ]
    return render_page("Retraining audit", blocks, f"{when(audit.time)} UTC")


def verdict_cell(model: ModelAudit) -> Cell:
    """A model with a problem is never green."""
    return Cell(model.verdict, tone=_tone(model), badge=True, note=tables.problem(model))


def _tone(model: ModelAudit) -> Tone:
    return "warn" if tables.in_trouble(model) else TONES[model.verdict]


def _model(model: ModelAudit) -> list[Block]:
    episodes = _table(tables.episodes(model.returns, LISTED_EPISODES))
    legend = Text(tables.RETURNS_LEGEND, "quiet")
    recipes = Section("What each recipe returned", [legend, _table(tables.recipes(model.returns))])
    return [
        Text(
            f"{model.summary} {loss_values(model)}".strip(),
            _tone(model) if model.verdict != "cannot-tell" else "",
        ),
        *_warnings(finding for finding in model.findings if finding.kind != model.verdict),
        *(Text(note, "quiet") for note in (*model.savings.notes, *model.notes)),
        *[recipes] * bool(model.returns.recipes),
        Plots([interval_plot(model), staleness_plot(model), roi_plot(model), spend_plot(model)]),
        Table(("Figure", "Value"), tables.details(model), text_columns=2),
        Section("What the latest retrains returned", [legend, episodes], folded=True),
    ]


def _table(grid: tables.Grid) -> Table:
    header = [name.capitalize() for name in grid.header]
    return Table(header, grid.rows, text_columns=grid.text_columns, empty="No retrain yet.")


def _warnings(findings: Iterable[AuditFinding]) -> list[Block]:
    return [Text(finding.message, "warn") for finding in findings]
