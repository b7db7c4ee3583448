"""The embedded Postgres: downloaded, initialized and started on demand, on a private Unix socket."""

import hashlib
import os
import pwd
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from filelock import FileLock
from psycopg import pq
from psycopg.conninfo import make_conninfo

from graph.downloads import POSTGRES_MAJOR_VERSION, ensure_postgres_binaries
from graph.errors import UnavailableError
from graph.settings import RUNS_AS_ROOT

SYSTEM_ACCOUNT = "hitherto"
_PORT = 5432
_EXCLUSIVE_PORT = 5433
"""Ports only name the Unix socket."""
_MAX_SOCKET_DIRECTORY_BYTES = 85
_START_TIMEOUT_SECONDS = 60
_WAL_SEGMENT_BYTES = 16 << 20
_SERVER_SETTINGS = {
    "listen_addresses": "",
    "max_connections": "200",
    "shared_buffers": "512MB",
    "maintenance_work_mem": "256MB",
    "max_wal_size": "4GB",
    # A failed statement and its rejected row are user data, which must stay erasable, so they are not logged.
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
    "log_checkpoints": "off",
}


class EmbeddedPostgres:
    def __init__(self, home: Path) -> None:
        self.home = home.expanduser().resolve()
        self.data_directory = self.home / "postgres"
        self.socket_directory = self.data_directory
        if len(bytes(self.data_directory)) > _MAX_SOCKET_DIRECTORY_BYTES or "," in str(self.data_directory):
            self.socket_directory = (
                Path("/tmp") / f"hitherto-{hashlib.sha256(bytes(self.data_directory)).hexdigest()[:16]}"
            )

    @cached_property
    def lock(self) -> FileLock:
        """The reentrant lock that a process holds to start or stop this cluster."""
        return FileLock(self.home / "postgres.lock")

    def get_major_version(self) -> int:
        """Return the version that created the cluster, which is the only one that can run it."""
        version_file = self.data_directory / "PG_VERSION"
        return int(version_file.read_text()) if version_file.exists() else POSTGRES_MAJOR_VERSION

    @contextmanager
    def run_exclusively(self) -> Iterator[str]:
        """Run Postgres on another socket, and yield its DSN. Other processes wait for the lock, and cannot write."""
        with self.lock:
            self.stop()
            try:
                self._start_server(_EXCLUSIVE_PORT)
                yield self._build_dsn(_EXCLUSIVE_PORT)
            finally:
                self.stop()

    def ensure_running(self) -> str:
        """Start Postgres if it is not running, and return its DSN."""
        dsn = self._build_dsn(_PORT)
        if not _is_accepting_connections(dsn):
            try:
                self.home.mkdir(parents=True, exist_ok=True)
                with self.lock:
                    self._start_server(_PORT)
            except OSError as error:
                raise UnavailableError(
                    f"The embedded Postgres cannot start: {error}. "
                    "HITHERTO_HOME and HITHERTO_CACHE must be writable directories."
                ) from error
        elif self.socket_directory != self.data_directory:
            _ensure_private_directory(self.socket_directory)
        return dsn

    def stop(self) -> bool:
        """Stop Postgres, and return whether it was running."""
        if not (self.data_directory / "postmaster.pid").exists():
            return False
        with self.lock:
            self._remove_stale_lock_files()
            return self._run_program("pg_ctl", "stop", "--mode=fast").returncode == 0

    def _build_dsn(self, port: int) -> str:
        return make_conninfo(host=str(self.socket_directory), port=port, user=SYSTEM_ACCOUNT, dbname="postgres")

    def _start_server(self, port: int) -> None:
        if not self.data_directory.exists() and (self.home / "upgrade" / "postgres" / "PG_VERSION").exists():
            # `upgrade_embedded_postgres` was interrupted between its two renames.
            (self.home / "upgrade" / "postgres").rename(self.data_directory)
        for directory in (self.data_directory, self.socket_directory):
            _ensure_private_directory(directory)
        if not (self.data_directory / "PG_VERSION").exists():
            self._initialize_cluster()
        # Postgres runs in its data directory, so "." works even if it cannot traverse the parent directories.
        socket_directory = "." if self.socket_directory == self.data_directory else str(self.socket_directory)
        options = {**_SERVER_SETTINGS, "port": str(port), "unix_socket_directories": socket_directory}
        arguments = shlex.join(f"--{name}={value}" for name, value in options.items())
        # After a crash, the old server's backends take some time to exit.
        deadline = time.monotonic() + _START_TIMEOUT_SECONDS
        while not _is_accepting_connections(self._build_dsn(port)):
            self._remove_stale_lock_files()
            result = self._run_program("pg_ctl", "start", "--log=server.log", "--options", arguments)
            if result.returncode and shutil.disk_usage(self.data_directory).free < _WAL_SEGMENT_BYTES:
                raise UnavailableError("The database's disk is full, so Postgres cannot start. Free some space.")
            if result.returncode:
                log_path = self.data_directory / "server.log"
                cause = log_path.read_text(errors="replace")[-400:] if log_path.exists() else result.stderr
                if time.monotonic() > deadline or not ("still in use" in cause or "already exists" in cause):
                    raise UnavailableError(f"The embedded Postgres did not start. Its log ends: {cause.strip()}")
                time.sleep(0.2)

    def _initialize_cluster(self) -> None:
        """Run initdb in a staging directory and rename it, so that an interruption leaves no partial cluster."""
        staging_directory = self.home / f"postgres.{os.getpid()}"
        _ensure_private_directory(staging_directory)
        result = self._run_program(
            "initdb", f"--username={SYSTEM_ACCOUNT}", "--auth=trust", "--encoding=UTF8", "--locale=C",
            "--locale-provider=builtin", "--builtin-locale=C.UTF-8", directory=staging_directory,
        )  # fmt: skip
        if result.returncode:
            raise UnavailableError(f"The embedded Postgres could not be created: {result.stderr.strip()}")
        staging_directory.replace(self.data_directory)

    def _remove_stale_lock_files(self) -> None:
        """Remove stale lock files.

        Postgres honors them while any process has their pid, even a zombie or an unrelated one.
        """
        pid_file = self.data_directory / "postmaster.pid"
        if pid_file.exists() and Path("/proc/self").exists():
            pid = pid_file.read_text().partition("\n")[0]
            cmdline_file = Path("/proc", pid, "cmdline")
            if not (pid and cmdline_file.exists() and b"postgres" in cmdline_file.read_bytes().partition(b"\0")[0]):
                pid_file.unlink()
                (self.socket_directory / f".s.PGSQL.{_PORT}.lock").unlink(missing_ok=True)

    def _run_program(
        self, program: str, *arguments: str, directory: Path | None = None
    ) -> subprocess.CompletedProcess[str]:
        directory = directory or self.data_directory
        account = _ensure_system_account() if RUNS_AS_ROOT else None
        # The unprivileged account owns the directory but may be unable to traverse its parents, as under /root.
        pgdata = "/proc/self/cwd" if account and sys.platform == "linux" else str(directory)
        return subprocess.run(
            [ensure_postgres_binaries(self.get_major_version()) / program, *arguments],
            cwd=directory,
            env={"PGDATA": pgdata, "PATH": os.defpath, "PGCTLTIMEOUT": "600"},
            user=account and account.pw_uid,
            group=account and account.pw_gid,
            extra_groups=[] if account else None,
            start_new_session=True,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )


def _is_accepting_connections(dsn: str) -> bool:
    return pq.PGconn.ping(f"{dsn} connect_timeout=5".encode()) == pq.Ping.OK


def _ensure_private_directory(directory: Path) -> None:
    """Create `directory` for the Postgres account alone, or verify that the account owns the existing one."""
    owner_uid = _ensure_system_account().pw_uid if RUNS_AS_ROOT else os.geteuid()
    try:
        directory.mkdir(mode=0o700)
        os.chown(directory, owner_uid, -1)
    except FileExistsError:
        if directory.lstat().st_uid != owner_uid and not (directory.is_symlink() and directory.parent != Path("/tmp")):
            raise UnavailableError(
                f"{directory} belongs to another account. Run Hitherto as the user who first ran it with this "
                f"HITHERTO_HOME, or change its owner to {pwd.getpwuid(owner_uid).pw_name} with chown -R."
            ) from None


def _ensure_system_account() -> pwd.struct_passwd:
    """Return the system account for Postgres, which cannot run as root, creating it if necessary."""
    try:
        return pwd.getpwnam(SYSTEM_ACCOUNT)
    except KeyError:
        if sys.platform != "linux":
            raise UnavailableError("Postgres does not run as root. Run Hitherto as an ordinary user.") from None
        useradd = ["/usr/sbin/useradd", "--system", "--no-create-home", "--shell", "/usr/sbin/nologin", SYSTEM_ACCOUNT]
        result = subprocess.run(useradd, capture_output=True, text=True)
    try:
        return pwd.getpwnam(SYSTEM_ACCOUNT)
    except KeyError:
        raise UnavailableError(
            f"Postgres does not run as root, and the account {SYSTEM_ACCOUNT!r} could not be created: "
            f"{result.stderr.strip()} Run Hitherto as an ordinary user."
        ) from None
