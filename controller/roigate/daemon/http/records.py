"""`POST /v1/models/{model}/{kind}`. A reply of 200 means that the whole batch is committed."""

import asyncio
import time
import zlib
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgspec
from fastapi import APIRouter, HTTPException, Request, Response
from starlette.requests import ClientDisconnect

from roigate.daemon.http.summing import DeferredSums
from roigate.daemon.loop import Loop
from roigate.domain.errors import InputError, TemporaryError
from roigate.domain.records import RECORD_TYPES, Kind, required_fields
from roigate.evidence.join import Receipt
from roigate.evidence.json_batches import TooLargeError, decode_batch
from roigate.evidence.validation import MAX_RECORDS

MAX_BODY = 8 << 20
MAX_WAITING = 64
MAX_WAITING_BYTES = 64 << 20
MAX_WAIT_SECONDS = 10
BODY_SECONDS = 30

_RETRY = {"Retry-After": "1"}
_REFUSALS = {
    400: "The body is not the gzip data that it claims to be.",
    401: "The token is missing or wrong.",
    403: "The request comes from a web page of another origin, or names a foreign host.",
    404: "The config has no such model.",
    408: f"The body took over {BODY_SECONDS} seconds to arrive.",
    413: f"The body is over {MAX_BODY >> 20} MiB, or holds over {MAX_RECORDS:,} records.",
    415: "The body is declared as something other than application/json.",
    422: "A record is bad. None of the batch was stored.",
    429: "Too many batches are waiting. Send the same batch again later.",
    503: "The ledger cannot be used just now. Send the same batch again later.",
}


def _refusal(status: int) -> HTTPException:
    return HTTPException(status, _REFUSALS[status], _RETRY if status == 429 else None)


def _may_be_json(request: Request) -> bool:
    declared = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    # A browser sends JSON to another origin only after asking leave, which is never given. It sends the
    # default types of curl and urllib unasked, but never without an Origin.
    default = declared in ("", "application/x-www-form-urlencoded") and "origin" not in request.headers
    return declared == "application/json" or default


class IngestQueue:
    """Queues batches for the ledger. Its counts need no lock, since only the event loop changes them."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        # One thread decodes while the other waits for the disk.
        self._writers = ThreadPoolExecutor(2, "records")
        self._sums = DeferredSums(loop)
        self._waiting = self._waiting_bytes = 0

    async def take(self, model: str, kind: Kind, request: Request) -> Receipt:
        if model not in self._loop.app.config.models:
            raise _refusal(404)
        if not _may_be_json(request):
            raise HTTPException(415, "send a JSON array, with `Content-Type: application/json`")
        encoding = request.headers.get("content-encoding", "identity").lower()
        if encoding not in ("identity", "gzip"):
            raise HTTPException(415, "the only content encoding understood is gzip")
        if int(request.headers.get("content-length", 0)) > MAX_BODY:
            raise _refusal(413)
        if self._waiting >= MAX_WAITING:
            raise _refusal(429)
        body = bytearray()
        self._waiting += 1
        try:
            await self._read(request, body)
            arguments = (model, kind, body, encoding == "gzip", time.monotonic())
            receipt = await asyncio.wrap_future(self._writers.submit(self._store, *arguments))
            self._sums.request(model)
            return receipt
        finally:
            self._waiting -= 1
            self._waiting_bytes -= len(body)

    async def _read(self, request: Request, body: bytearray) -> None:
        try:
            async with asyncio.timeout(BODY_SECONDS):
                async for chunk in request.stream():
                    if len(body) + len(chunk) > MAX_BODY:
                        raise _refusal(413)
                    if self._waiting_bytes + len(chunk) > MAX_WAITING_BYTES:
                        raise _refusal(429)
                    body += chunk
                    self._waiting_bytes += len(chunk)
        except (TimeoutError, ClientDisconnect):
            raise _refusal(408) from None

    def _store(self, model: str, kind: Kind, body: bytearray, packed: bool, since: float) -> Receipt:
        if time.monotonic() - since > MAX_WAIT_SECONDS:
            raise _refusal(429)
        app = self._loop.app
        if (settings := app.config.models.get(model)) is None:
            raise _refusal(404)
        try:
            names = getattr(settings.records.columns, kind)
            records = decode_batch(kind, _unpacked(body) if packed else bytes(body), names)
            return app.ingestor.put(model, kind, records, self._loop.clock(), defer=True)
        except TemporaryError as error:
            raise HTTPException(503, str(error), _RETRY) from None
        except InputError as error:
            raise HTTPException(413 if isinstance(error, TooLargeError) else 422, str(error)) from None


def _unpacked(body: bytearray) -> bytes:
    gzip = zlib.decompressobj(wbits=31)
    try:
        plain = gzip.decompress(body, MAX_BODY + 1)
    except zlib.error:
        raise _refusal(400) from None
    if len(plain) > MAX_BODY:
        raise _refusal(413)
    if not gzip.eof or gzip.unused_data:
        raise _refusal(400)
    return plain


def _json_of(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}


def _schema(of: type) -> dict[str, Any]:
    return dict(msgspec.json.schema_components([of])[1][of.__name__])


def record_routes(loop: Loop) -> APIRouter:
    router, desk = APIRouter(tags=["records"]), IngestQueue(loop)
    detail = _json_of({"type": "object", "properties": {"detail": {"type": "string"}}})
    responses: dict[int | str, dict[str, Any]] = {
        200: {"description": "Committed.", **_json_of(_schema(Receipt))},
        **{status: {"description": text, **detail} for status, text in _REFUSALS.items()},
    }

    def endpoint(kind: Kind) -> Callable[[str, Request], Awaitable[Response]]:
        async def post(model: str, request: Request) -> Response:
            receipt = await desk.take(model, kind, request)
            return Response(msgspec.json.encode(receipt.counts()), media_type="application/json")

        return post

    for kind, record in RECORD_TYPES.items():
        batch = {
            "type": "array",
            "maxItems": MAX_RECORDS,
            "items": _schema(record) | {"required": required_fields(kind)},
        }
        router.add_api_route(
            f"/v1/models/{{model:path}}/{kind}",
            endpoint(kind),
            methods=["POST"],
            operation_id=f"post_{kind}",
            summary=f"Store {kind}",
            responses=responses,
            openapi_extra={"requestBody": {"required": True, **_json_of(batch)}},
        )
    return router
