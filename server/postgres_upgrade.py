"""Upgrade of the embedded Postgres to a new major version, by backup and restore into a new cluster."""

import shutil
from pathlib import Path

from graph.db.connection import connect
from graph.downloads import POSTGRES_MAJOR_VERSION
from graph.errors import InvalidStateError
from server.backup import create_backup, restore_backup
from server.embedded_postgres import EmbeddedPostgres


def upgrade_embedded_postgres(home: Path) -> Path | None:
    """Return the directory that now holds the old cluster, or None if no upgrade is needed."""
    old_cluster = EmbeddedPostgres(home)
    old_version = old_cluster.get_major_version()
    if old_version >= POSTGRES_MAJOR_VERSION:
        return None
    archive_directory = old_cluster.home / f"postgres-{old_version}"
    if archive_directory.exists():
        raise InvalidStateError(f"{archive_directory} exists from an earlier upgrade. Move or delete it first.")
    with connect(old_cluster.ensure_running()) as conn:
        query = "SELECT FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
        if conn.execute(query).rowcount:
            raise InvalidStateError("Other processes are connected to the database. Stop all servers and workers.")
    new_cluster = EmbeddedPostgres(old_cluster.home / "upgrade")
    backup_path = new_cluster.home / "hitherto.backup"
    with old_cluster.lock:
        new_cluster.stop()  # an interrupted upgrade may have left it running
        shutil.rmtree(new_cluster.home, ignore_errors=True)
        try:
            new_dsn = new_cluster.ensure_running()
            with old_cluster.run_exclusively() as old_dsn:
                create_backup(old_dsn, backup_path)
            restore_backup(new_dsn, backup_path)
            new_cluster.stop()
            old_cluster.data_directory.rename(archive_directory)
            new_cluster.data_directory.rename(old_cluster.data_directory)
        finally:
            new_cluster.stop()
            if old_cluster.data_directory.exists():  # otherwise, the next start completes the swap
                shutil.rmtree(new_cluster.home, ignore_errors=True)
    return archive_directory
