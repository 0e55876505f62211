"""A real PostgreSQL server on loopback, and the `state` fixture that runs a test on both databases."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest


def find_programs():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = debian[-1] if debian else shutil.which("initdb")
    return initdb and Path(initdb).parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running_postgres(programs):
    """Yields the server's URL, without a database."""
    user = "postgres" if os.geteuid() == 0 else None  # The server refuses to run as root.
    # Each database is hundreds of small files, which are slow to make and delete on a disk.
    memory = Path("/dev/shm")
    roomy = memory.is_dir() and shutil.disk_usage(memory).free > 2**31
    with tempfile.TemporaryDirectory(prefix="roigate-pg-", dir=memory if roomy else None) as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        port = free_port()
        options = f"-p {port} -c listen_addresses=127.0.0.1 -c unix_socket_directories={folder} -c fsync=off"
        run("initdb", "--username=roigate", "--auth=trust", "--encoding=UTF8", "--no-sync")
        run("pg_ctl", "--wait", "--log", f"{folder}/log", "-o", options, "start")
        try:
            yield f"postgresql://roigate@127.0.0.1:{port}"
        finally:
            run("pg_ctl", "--mode=immediate", "stop")


@pytest.fixture(scope="session")
def postgres_server():
    programs = find_programs()
    if not programs:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL's server is not installed")
    with running_postgres(programs) as url:
        yield url


@pytest.fixture
def postgres_url(postgres_server):
    """An empty database of the test's own."""
    from tests.ledger.databases import new_database, run_sql

    yield (url := new_database(postgres_server))
    run_sql(f"{postgres_server}/postgres", f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


@pytest.fixture(params=["sqlite", "postgresql"])
def state(request, tmp_path):
    """The URL of an empty ledger, once on each database."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/roigate.db"
    return request.getfixturevalue("postgres_url")


@pytest.fixture
def pooled_url(postgres_url):
    """The same database, behind a real PgBouncer in session mode."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PgBouncer is not installed")
    from tests.launchers.test_local import until

    server, port = urlsplit(postgres_url), free_port()
    with tempfile.TemporaryDirectory(prefix="roigate-pgbouncer-") as folder:
        Path(folder).chmod(0o755)
        Path(folder, "users").write_text('"roigate" ""\n')
        Path(folder, "config.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={server.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "pool_mode = session\nauth_type = trust\nauth_file = users\n"
        )

        def listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        user = "postgres" if os.geteuid() == 0 else None
        with subprocess.Popen([program, "--quiet", "config.ini"], user=user, cwd=folder) as pooler:
            try:
                until(listening)
                yield f"postgresql://roigate@127.0.0.1:{port}{server.path}"
            finally:
                pooler.kill()
