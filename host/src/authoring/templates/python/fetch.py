"""HTTP through wasi:http. urllib and requests need sockets, which skills do not have."""

import contextlib
from urllib.parse import urlsplit

from componentize_py_types import Err, Ok
from wit_world.imports import outgoing_handler
from wit_world.imports import wasi_http_types as http

CHUNK = 4096


def fetch(method: str, url: str, headers: dict[str, str], body: bytes = b"") -> tuple[int, bytes]:
    """Returns the status and the body. The host checks the address and follows redirects."""
    parts = urlsplit(url)
    fields = http.Fields.from_list([(name, value.encode()) for name, value in headers.items()])
    request = http.OutgoingRequest(fields)
    request.set_method(http.Method_Other(method))
    request.set_scheme(http.Scheme_Http() if parts.scheme == "http" else http.Scheme_Https())
    request.set_authority(parts.netloc)
    request.set_path_with_query((parts.path or "/") + (f"?{parts.query}" if parts.query else ""))

    outgoing = request.body()
    pending = outgoing_handler.handle(request, None)
    # A refused request closes its body, and the response says why.
    with contextlib.suppress(Err):
        with outgoing.write() as sink:
            for start in range(0, len(body), CHUNK):
                sink.blocking_write_and_flush(body[start : start + CHUNK])
        http.OutgoingBody.finish(outgoing, None)

    with pending.subscribe() as ready:
        ready.block()
    match pending.get():
        case Ok(Ok(response)):
            return response.status(), read_all(response.consume())
        case failure:
            raise Err(f"{method} {url} failed: {failure}")


def read_all(body: http.IncomingBody) -> bytes:
    chunks = []
    # The end of a stream is reported as an error.
    with body.stream() as source, contextlib.suppress(Err):
        while True:
            chunks.append(source.blocking_read(1 << 16))
    return b"".join(chunks)
