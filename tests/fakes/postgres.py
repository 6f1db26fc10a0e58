"""A real PostgreSQL server for tests: one a run, with a fresh database for each test.

Import both fixtures into a `conftest.py`, and ask for `postgres_url`.
"""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.programs import missing, need

_running = []  # every conftest that imports the fixture gets its own copy of it


@contextmanager
def running_postgres():
    """Yields the superuser's address, without a database."""
    initdb = Path(need("initdb", *sorted(Path("/usr/lib/postgresql").glob("*/bin")))).resolve()
    folder = Path(tempfile.mkdtemp(prefix="talaria-postgres-"))
    user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
    if user:
        shutil.chown(folder, user)

    def run(program, *arguments):
        command = [initdb.with_name(program), "-D", folder / "data", *arguments]
        subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = f"-h 127.0.0.1 -p {port} -k {folder} -c fsync=off -c max_connections=200"
    try:
        run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        run("pg_ctl", "-w", "-l", folder / "log", "-o", options, "start")
        try:
            yield f"postgresql://postgres@127.0.0.1:{port}"
        finally:
            run("pg_ctl", "-w", "-m", "immediate", "stop")
    finally:
        shutil.rmtree(folder)


@pytest.fixture(scope="session")
def postgres_server():
    if _running:
        yield _running[0]
        return
    with running_postgres() as address:
        _running.append(address)
        yield address
        _running.clear()


@pytest.fixture
def postgres_url(postgres_server):
    """The superuser's address of an empty database."""
    try:
        import psycopg
    except ImportError:
        missing("psycopg is not installed")
    name = f"test_{secrets.token_hex(6)}"
    with psycopg.connect(f"{postgres_server}/postgres", autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        yield f"{postgres_server}/{name}"
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
