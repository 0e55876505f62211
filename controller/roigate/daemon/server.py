"""The long-lived process: an HTTP server, and a scheduler that wakes the loop."""

import logging
import queue
import signal
import socket
import threading
from datetime import UTC, datetime, timedelta
from typing import Self

import uvicorn
from apscheduler.schedulers.background import BackgroundScheduler

from roigate.config.schema import split_address
from roigate.daemon.http.app import create_app
from roigate.daemon.loop import Loop
from roigate.domain.errors import RoigateError
from roigate.operations.logs import log


class Daemon:
    """Runs between `__enter__` and `__exit__`. Jobs that are running at the end carry on without it."""

    def __init__(self, loop: Loop, demo_notice: str = "") -> None:
        self.loop = loop
        config = loop.app.config
        application = create_app(loop, demo_notice)
        host, port = split_address(config.listen)
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            self._socket = socket.create_server((host, port), family=family)
        except OSError as error:
            raise RoigateError(
                f"cannot listen on {config.listen}: {error.strerror}; change `listen`"
            ) from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://{config.listen.rpartition(':')[0]}:{self._socket.getsockname()[1]}"
        options = uvicorn.Config(
            application,
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=5,
            # Load balancers reuse a connection for 60 s, and must not meet a closed one.
            timeout_keep_alive=75,
        )
        self._server = uvicorn.Server(options)
        self._serving = threading.Thread(target=self._server.run, args=([self._socket],), name="http")
        self._scheduler = BackgroundScheduler(timezone=UTC)
        # A tick that outlasts its interval is normal under load, and /healthz tells if it is stuck.
        logging.getLogger("apscheduler").setLevel(logging.ERROR)

    def __enter__(self) -> Self:
        self._schedule()
        self._scheduler.start()
        self._serving.start()
        config = self.loop.app.config
        log("started", url=self.url, models=len(config.models), dry_run=config.dry_run)
        return self

    def __exit__(self, *_: object) -> None:
        self._server.should_exit = True
        self._scheduler.shutdown()
        self._serving.join()
        self.loop.close()
        log("stopped")

    def run(self) -> None:
        """Serve until SIGTERM or SIGINT. SIGHUP reloads the config."""
        signals: queue.SimpleQueue[int] = queue.SimpleQueue()
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda received, _: signals.put(received))
        with self:
            while self._serving.is_alive():
                try:
                    if signals.get(timeout=1) != signal.SIGHUP:
                        return
                    if self.loop.reload():
                        self._schedule()
                except queue.Empty:
                    self._survive_clock_jump()
            raise RoigateError("the HTTP server stopped")

    def _schedule(self) -> None:
        """Due times live in the ledger, so this job only wakes the loop, at once and however late."""
        self._scheduler.add_job(
            self.loop.wake,
            "interval",
            seconds=self.loop.app.config.tick.total_seconds(),
            id="tick",
            replace_existing=True,
            next_run_time=datetime.now(UTC),
            misfire_grace_time=None,
            coalesce=True,
        )

    def _survive_clock_jump(self) -> None:
        """The scheduler counts in wall time. Set back, it would sleep; set ahead, list every missed run."""
        wait = self._scheduler.get_job("tick").next_run_time - datetime.now(UTC)
        if abs(wait) > 2 * self.loop.app.config.tick + timedelta(seconds=5):
            self._schedule()
