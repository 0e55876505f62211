"""Masking secrets in a job's output, before it is stored.

It runs on workers too, so it needs only the standard library of Python 3.9.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote, unquote

MASK = b"***"
MIN_LENGTH = 4
"""A shorter value would be found all over the output."""
MAX_LINE_BYTES = 2**16
"""An unfinished line is held back until it is this long."""

_MAX_MATCH_BYTES = 8_192
_SECRET_NAME = re.compile(
    r"(SECRET|TOKEN|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|WEBHOOK|COOKIE|SIGNATURE)S?(?![A-Z])"
    r"|KEY(?![A-Z])|(?<![A-Z])(KEYS|PASS|PW|PAT|AUTH|AUTHORIZATION|BEARER|JWT|DSN|CREDS|SALT)(?![A-Z])"
    r"|_PWD$|CONN(ECTION)?_?STR"
)
_NAMES_A_PLACE = re.compile(r"_(FILE|PATH|DIR|SOCK)$")
_SWITCH = re.compile(r"true|false|none|null|(en|dis)abled|\d{1,5}", re.IGNORECASE)
_ASSIGNMENT = re.compile(r"""([A-Za-z_][\w-]*)=(?:"([^"]*)"|'([^']*)'|([^\s;&|]+))""")

_ENV_ENDINGS = ("TOKEN", "SECRET", "PASSWORD", "PASSWD", "_KEY")
_QUERY_NAMES = (
    *("password", "passwd", "[?&;]pwd", "[?&]secret", "client_secret", "api_key", "apikey"),
    *("[?&]token", "access_token", "security-token", "[?&]sig", "signature"),
)
_AFTER_A_NAME = "|".join(
    [*(f"(?<={name}=)" for name in _ENV_ENDINGS), *(f"(?<=(?i:{name})=)" for name in _QUERY_NAMES)]
)
_MAX_NAME_BYTES = 16
# The one group of each is the secret. Each starts with a fixed text, so that searching is quick.
_PATTERNS = (
    # A URL's password, which may hold an unescaped @ or /. A number before a path is a port.
    re.compile(
        rb"""://(?!\[)[^\s:/"']{0,256}:(?!\d{1,5}[/?#"',;)])([^\s@]{1,4096}(?:@[^\s@/"',]{0,256}){0,4})@"""
    ),
    # A token in the place of a URL's user.
    re.compile(rb"://([\w-]{20,4096})@"),
    # As `set -x`, `env` or a URL's query shows one.
    re.compile(rf"""=(?:{_AFTER_A_NAME})["']?([^\s"'&;$][^\s"'&;]{{3,4096}})""".encode()),
)


def secret_values(environment: Mapping[str, str], command: Iterable[str] = ()) -> set[str]:
    """Those of variables with a secret's name, also where the command sets one, and passwords in any."""
    command = list(command)
    assigned = [(name, "".join(values)) for text in command for name, *values in _ASSIGNMENT.findall(text)]
    found = {
        value
        for name, value in (*environment.items(), *assigned)
        if _SECRET_NAME.search(name.upper()) and not _NAMES_A_PLACE.search(name.upper())
        if not (_SWITCH.fullmatch(value) and "PASS" not in name.upper())
    }
    for text in (*environment.values(), *command):
        for pattern in _PATTERNS:
            inside = [each.decode(errors="surrogateescape") for each in pattern.findall(_encode(text))]
            found.update(inside, map(unquote, inside))
    return found


class Mask:
    """Replaces the given secrets, passwords in URLs, and the value in the likes of `API_TOKEN=value`."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        # Line by line, so that no match spans two lines.
        lines = {line.strip() for secret in secrets for form in _forms(secret) for line in form.splitlines()}
        self._secrets = [_encode(line) for line in lines if len(line) >= MIN_LENGTH]
        self._reach = max([_MAX_MATCH_BYTES, *map(len, self._secrets)])
        self._held = b""

    def text(self, text: str) -> str:
        return self.whole(_encode(text)).decode(errors="replace")

    def whole(self, content: bytes) -> bytes:
        parts, done = [], 0
        for start, end in sorted((start, end) for _, start, end in self._matches(content)):
            if start >= done:
                parts += [content[done:start], MASK]
            done = max(done, end)
        return b"".join([*parts, content[done:]])

    def feed(self, chunk: bytes) -> bytes:
        """The masked output that is safe to store. What may be the start of a secret waits for the rest."""
        content = self._held + chunk
        cut = max(content.rfind(b"\n"), content.rfind(b"\r")) + 1
        if len(content) - cut > MAX_LINE_BYTES + self._reach:
            cut = len(content) - self._reach
            for context, _, end in sorted(self._matches(content), reverse=True):
                # One byte past its end may be what made it a match.
                if context < cut <= end:
                    cut = max(context, 0)
        self._held = content[cut:]
        return self.whole(content[:cut])

    def flush(self) -> bytes:
        """What `feed` has held back, once the output has ended."""
        held, self._held = self._held, b""
        return self.whole(held)

    def _matches(self, content: bytes) -> Iterator[tuple[int, int, int]]:
        """Where the text that gives a secret away starts, and where the secret starts and ends."""
        for secret in self._secrets:
            end = 0
            while (start := content.find(secret, end)) >= 0:
                yield start, start, (end := start + len(secret))
        for pattern in _PATTERNS:
            for found in pattern.finditer(content):
                yield found.start() - _MAX_NAME_BYTES, found.start(1), found.end(1)


def _forms(secret: str) -> set[str]:
    """As it is, and as a URL, JSON, Python and a shell's trace write it."""
    in_url = quote(_encode(secret), safe="")
    return {secret, in_url, json.dumps(secret)[1:-1], repr(secret)[1:-1], secret.replace("'", "'\\''")}


def _encode(text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return text.encode(errors="replace")
