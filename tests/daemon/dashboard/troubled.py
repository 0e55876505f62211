"""A fleet with a model in each kind of trouble, and some for an operator to act on."""

import json
from dataclasses import replace

from roigate.control.serving.rejection import reject_version
from roigate.operations import requests
from tests.daemon.dashboard.fleets import LISTEN, add_history, table
from tests.site import DAY, Site

OPERATOR_TOKEN = "for-operators-only"
ODD_NAME = "-it's `odd` $(true)"
LOG = (
    "".join(f"epoch {n}: mean error 0.3\n" for n in range(90))
    + "ValueError: no rows <b>\n"
    + "tidying\n" * 40
)
_PROMOTES = 'promote.command = ["true"]\nschedule = "@weekly"\n'
_MODELS = {
    "alerted": {},
    "broken": {},
    "calm": {},
    "empty": {},
    "gone": {},
    "quick": {"more": _PROMOTES + 'max_age = "90d"\nrecipes.recent.extra_usd = 5'},
    "resting": {},
    "spoilt": {"more": _PROMOTES},
    "undone": {"more": _PROMOTES},
    "wait-1": {"policy": "periodic:every=3", "more": 'approve = ["train"]'},
    "wait-2": {"policy": "periodic:every=3", "more": 'approve = ["train"]'},
    ODD_NAME: {},
}


def _config(names):
    tables = "".join(table(name, **{"policy": "never", **_MODELS[name]}) for name in names)
    return f"{LISTEN}operator_token = {json.dumps(OPERATOR_TOKEN)}\n{tables}"


def troubled_site(folder):
    site = Site(folder, _config(_MODELS))
    for name in _MODELS.keys() - {"empty"}:
        add_history(site, name, windows=30, every=10)
    for name in ("broken", "gone"):
        requests.request_retrain(site.app, name, site.now)
    site.tick()
    site.workers.finish("failed")
    site.tick()
    (job,) = site.jobs("broken")
    with site.app.ledger.write() as tx:
        tx.jobs.update(replace(job, outcome=replace(job.outcome, log=LOG)))
        tx.incidents.report("alerted", {"alias-moved": "Someone moved `champion` to v2."}, site.now)
        tx.versions.set("spoilt", "v2", recipe="recent")
        reject_version(tx, "spoilt", "v1", "Version v1 lost twice as much as v0.", site.now)
    requests.pause(site.app, ["resting"], site.now, 3 * DAY, "stocktaking")
    site.configure(_config(name for name in _MODELS if name != "gone"))
    site.workers.at_once = "succeeded"
    return site
