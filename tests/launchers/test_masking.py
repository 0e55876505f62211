"""Secrets in a job's output."""

import json
import random
from urllib.parse import quote

import pytest

from roigate.launchers.masking import MAX_LINE_BYTES, Mask, secret_values

KEY = "wJal/rXUt+nFEMI'K7MD\"ENG"
PEM = "-----BEGIN KEY-----\nMIIEvQIBADANBg\nkqhkiG9w0BAQEF\n-----END KEY-----\n"


@pytest.mark.parametrize(
    "name", ["HF_TOKEN", "PGPASSWORD", "db_pass", "MYSQL_PWD", "WANDB_API_KEY", "APIKEY", "SLACK_WEBHOOK_URL"]
)
def test_a_variable_with_a_secret_s_name_is_masked_however_it_is_printed(name):
    mask = Mask(secret_values({name: KEY}))
    for form in (KEY, quote(KEY, safe=""), json.dumps(KEY)[1:-1], repr(KEY)[1:-1]):
        assert mask.text(f"using {form} now") == "using *** now"


def test_ordinary_variables_and_output_are_left_alone():
    ordinary = {"PWD": "/srv/app", "TOKENIZERS_PARALLELISM": "false", "MAX_TOKENS": "4096", "HOME": "/root"}
    ordinary |= {"SSH_AUTH_SOCK": "/tmp/agent", "TOKEN_FILE": "/run/token", "GIT_AUTHOR_NAME": "build"}
    text = " ".join(ordinary.values()) + " http://host:8080/a@b http://[::1]:80/a@b ssh://git@host key=value"
    assert Mask(secret_values(ordinary)).text(text) == text


@pytest.mark.parametrize(
    ("printed", "stored"),
    [
        ("postgresql://app:hunter2@db/prod", "postgresql://app:***@db/prod"),
        ("redis://:p@ss@cache:6379/0 mail a@b", "redis://:***@cache:6379/0 mail a@b"),
        ("smtp://me@corp.test:a/b+c@mail", "smtp://me@corp.test:***@mail"),
        ("https://" + "t0ken" * 5 + "@git.test/x", "https://***@git.test/x"),
        ("jdbc:mysql://db/x?user=u&Password=hunter2&ssl=1", "jdbc:mysql://db/x?user=u&Password=***&ssl=1"),
        ("+ export HF_TOKEN='hf_abcdef'", "+ export HF_TOKEN='***'"),
    ],
)
def test_a_secret_that_its_place_gives_away_is_masked_unannounced(printed, stored):
    assert Mask().text(printed) == stored


def test_parts_of_variables_and_what_the_command_sets_are_masked():
    environment = {"DATABASE_URL": "postgresql://u:hun%24ter2@h/db", "SIGNING_KEY": PEM}
    mask = Mask(secret_values(environment, ["sh", "-c", "DB_PASS='open sesame' train --api-key=abc123"]))
    assert mask.text("hun$ter2, open sesame, abc123, kqhkiG9w0BAQEF") == "***, ***, ***, ***"


def test_secrets_that_overlap_leave_nothing_of_either():
    assert Mask(["abcdef", "defghi", "abcd"]).text("1abcdefghi2") == "1***2"


@pytest.mark.parametrize("separator", [b"\n", b" "])
@pytest.mark.parametrize("seed", range(4))
def test_how_the_output_is_split_across_reads_makes_no_difference(seed, separator):
    draw = random.Random(seed)
    parts = (KEY.encode(), b"postgresql://app:hunter2@db/x", b"A_TOKEN=abcdefgh", b"\xff" * 90, b"x" * 300)
    output = separator.join(draw.choices(parts, k=3_000))
    assert len(output) > 3 * MAX_LINE_BYTES
    mask, stored, at = Mask([KEY]), b"", 0
    while at < len(output):
        stored += mask.feed(output[at : (at := at + draw.choice((1, 7, 500, 9_000)))])
    assert len(rest := mask.flush()) < 2 * MAX_LINE_BYTES
    assert stored + rest == Mask([KEY]).whole(output)
    assert not any(secret in stored for secret in (b"wJal", b"hunter", b"abcd"))
