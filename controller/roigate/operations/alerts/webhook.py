"""Posting a notice as Slack's incoming webhooks take it. No error from here quotes the URL."""

import html
import json
import re
import urllib.request
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError

from pydantic import SecretStr

from roigate.domain.errors import TemporaryError
from roigate.http import NoRedirects, why_unreachable
from roigate.operations.alerts.notices import Notice

_HEADER_CHARACTERS = 150
# Slack obeys only <...>, but its look-alikes also obey @name, [text](url) and bare addresses.
_LIVE = re.compile(r"@|\](?=\()|:(?=//)|\bwww(?=\.)", re.IGNORECASE)
_ZERO_WIDTH_SPACE = "\u200b"


def post(url: SecretStr, notice: Notice, timeout_seconds: float) -> None:
    headers = {"Content-Type": "application/json", "User-Agent": "roigate"}
    request = urllib.request.Request(url.get_secret_value(), json.dumps(_payload(notice)).encode(), headers)
    try:
        urllib.request.build_opener(NoRedirects).open(request, timeout=timeout_seconds).close()
    except HTTPError as refusal:
        with refusal:
            mend = "" if refusal.code == 429 or refusal.code >= 500 else "; check alerts.webhook"
            raise TemporaryError(f"it answered HTTP {refusal.code}{mend}") from None
    except (OSError, HTTPException, ValueError) as error:
        raise TemporaryError(f"it cannot be reached ({why_unreachable(error)})") from None


def _payload(notice: Notice) -> dict[str, Any]:
    title, lines = _inert(notice.title), [_inert(line) for line in notice.lines]
    header = title if len(title) <= _HEADER_CHARACTERS else f"{title[: _HEADER_CHARACTERS - 1]}…"
    blocks = [_block("header", header), *(_block("section", line) for line in lines)]
    if notice.link:
        address = html.escape(notice.link, quote=False)
        link = {"type": "mrkdwn", "text": f"<{address}|Open the dashboard>"}
        blocks.append({"type": "context", "elements": [link]})
        lines.append(address)
    return {
        # Slack shows the blocks, and `text` in notifications. Services that know no blocks show `text`.
        "text": "\n".join([title, *lines]),
        "blocks": blocks,
        "mrkdwn": False,
        "unfurl_links": False,
        "unfurl_media": False,
    }


def _block(kind: str, text: str) -> dict[str, Any]:
    return {"type": kind, "text": {"type": "plain_text", "text": text, "emoji": False}}


def _inert(text: str) -> str:
    return html.escape(_LIVE.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", text), quote=False)
