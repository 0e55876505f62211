"""What roigate's own HTTP calls have in common."""

import ssl
import urllib.request
from typing import Any
from urllib.error import URLError


class NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would pass credentials on, and turn a POST into a GET whose 200 passes for success."""

    def redirect_request(self, *_: Any) -> None:
        return None


def why_unreachable(error: Exception) -> str:
    """It quotes neither the address nor a header, which may be secret."""
    reason = error.reason if isinstance(error, URLError) else error
    if isinstance(reason, ssl.SSLError):
        return f"TLS: {reason.reason}"
    return getattr(reason, "strerror", None) or type(reason).__name__
