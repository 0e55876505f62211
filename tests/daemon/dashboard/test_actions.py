"""Who may act through the daemon."""

from contextlib import closing

import httpx
import pytest

from roigate.daemon.http.auth import check_exposure
from roigate.domain.errors import InputError
from roigate.operations.status import fleet_status
from tests.daemon.dashboard.fleets import LISTEN, loop_of, serving, table, two_retrains

TOKENS = 'token = "for-records"\noperator_token = "for-operators"\n'
OPERATOR = {"Authorization": "Bearer for-operators"}
PAUSE = {"by": "on call", "model": "demand"}


def test_only_the_operators_token_acts_and_only_from_the_dashboards_own_origin(site):
    made = site(LISTEN + TOKENS + table("demand", policy="never", more='promote.command = ["true"]'))
    two_retrains(made)
    with serving(made) as url, httpx.Client(base_url=url, trust_env=False) as client:
        for refused in (
            {},
            {"headers": {"Authorization": "Bearer for-records"}},
            {"auth": ("", "for-operators")},
            {"headers": OPERATOR | {"Origin": "http://elsewhere.test"}},
            {"headers": OPERATOR | {"Origin": "null"}},
            {"headers": OPERATOR | {"Sec-Fetch-Site": "same-site"}},
        ):
            assert client.post("/actions/pause", json=PAUSE, **refused).status_code == 403
        assert client.get("/actions/pause", headers=OPERATOR).status_code == 405
        for action, change, status in (
            ("pause", {"by": " "}, 422),
            ("pause", {"model": ""}, 422),
            ("pause", {"reason": "two\0lines"}, 422),
            ("pause", {"reason": "x" * 20_000}, 413),
            ("retrain", {"model": None}, 422),
            ("retrain", {"recipe": "none"}, 422),
            ("approve", {}, 422),
            ("rollback", {"to": "a", "serving": "b"}, 422),
            ("delete", {}, 404),
        ):
            assert (
                client.post(f"/actions/{action}", json=PAUSE | change, headers=OPERATOR).status_code == status
            )
        assert (made.status().state, fleet_status(made.app, made.now).actions) == ("watching", [])

        assert client.post("/v1/models/demand/labels", json=[], headers=OPERATOR).status_code == 401
        assert client.get("/", auth=("", "for-operators")).status_code == 200
        proxied = OPERATOR | {"Origin": "https://roigate.test", "Sec-Fetch-Site": "same-origin"}
        assert client.post("/actions/pause", json={"by": "on call"}, headers=proxied).status_code == 200
        (action,) = fleet_status(made.app, made.now, "demand").actions
        assert (made.status().state, action.model, action.time) == ("paused", "", made.now)


def test_with_no_operators_token_nobody_acts(site):
    with (
        serving(site(LISTEN + table("demand"))) as url,
        httpx.Client(base_url=url, trust_env=False) as client,
    ):
        reply = client.post("/actions/pause", json=PAUSE, headers={"Authorization": "Bearer None"})
        assert (reply.status_code, "ROIGATE_OPERATOR_TOKEN" in reply.text) == (403, True)
        page = client.get("/model?name=demand").text
        assert "roigate pause demand --config" in page and 'id="sign-in"' not in page


@pytest.mark.parametrize(
    ("token", "fault"), [(" for-records", "differ"), ("short", "at least"), ("clé-secrète", "ASCII")]
)
def test_an_unfit_operators_token_is_refused(site, token, fault):
    with pytest.raises(InputError, match=f"operator_token .*{fault}"):
        check_exposure(site(TOKENS.replace("for-operators", token)).app.config)


def test_a_reload_cannot_change_the_operators_token(site):
    made = site(TOKENS)
    with closing(loop_of(made)) as loop:
        made.path.write_text(made.path.read_text().replace("for-operators", "for-others"))
        assert not loop.reload()
        assert "operator_token cannot change" in (message := made.alerts()["", "config"])
        assert "for-o" not in message
