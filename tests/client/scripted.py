"""A stand-in for the daemon or a proxy before it, which answers as the test says."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Scripted:
    """`answer(records)` gives a status (and its text), "lost" to store and hang up, or None to store."""

    def __init__(self):
        self.stored, self.requests, self.answer = [], [], lambda records: None
        outer = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self):
                records = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                outer.requests.append((self.path, self.headers["Authorization"], len(records)))
                status = outer.answer(records)
                status, fault = status if isinstance(status, tuple) else (status, "<html>proxy</html>")
                if status in (None, "lost"):
                    outer.stored += records
                if status == "lost":
                    self.close_connection = True
                    return
                body = fault.encode() if status else b'{"received":%d}' % len(records)
                self.send_response(status or 200)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
