"""A webhook on loopback that keeps what it accepts, and can be told to misbehave."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SECRET = "T000/B000/s3cr3tT0ken"


class Hook:
    def __init__(self):
        self.accepted, self.requests = [], 0
        self.status = 200
        self.before_reply = lambda handler: None
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                hook.requests += 1
                body, status = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), hook.status
                hook.before_reply(self)
                if status == 200:
                    hook.accepted.append(body)
                self.reply(status)

            def do_GET(self):
                self.reply(200)

            def reply(self, status):
                self.send_response(status, f"about {self.path}")
                self.send_header("Location", "/elsewhere")
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None
        self.url = f"http://127.0.0.1:{self._server.server_port}/services/{SECRET}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def titles(self):
        return [body["text"].splitlines()[0].removeprefix("[roigate] ") for body in self.accepted]

    def close(self):
        self._server.shutdown()
        self._server.server_close()
