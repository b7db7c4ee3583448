"""Scheduled backups with rotation. The file names in the backup directory are the schedule's only state."""

import logging
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from filelock import FileLock, Timeout

from graph.db.connection import Connection
from graph.errors import HithertoError
from graph.settings import get_settings
from server.backup import create_backup
from server.database import get_dsn

_FILENAME_FORMAT = "hitherto-%Y%m%dT%H%M%SZ.backup"

logger = logging.getLogger(__name__)


def start_backup_thread(conn: Connection) -> bool:
    """Check the schedule on a thread, because a backup would block all jobs. This is a periodic task."""
    if directory := get_settings().backup_directory:
        threading.Thread(target=_run_and_log_backup, args=(directory,), name="backup", daemon=True).start()
    return False


def create_backup_if_due(dsn: str, directory: Path, now: datetime) -> Path | None:
    """Write a backup if the newest is older than the interval. Old backups are deleted only after that succeeds."""
    settings = get_settings()
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    with suppress(Timeout), FileLock(directory / ".hitherto.lock", blocking=False):
        # A backup dated in the future must neither suspend the schedule nor displace the new one.
        backups = {time: path for time, path in _list_backups(directory).items() if time <= now}
        if backups and now - max(backups) < timedelta(hours=settings.backup_interval_hours):
            return None
        path = directory / now.strftime(_FILENAME_FORMAT)
        create_backup(dsn, path)
        for time in sorted(backups, reverse=True)[settings.backup_count - 1 :]:
            backups[time].unlink()
        return path
    return None


def _list_backups(directory: Path) -> dict[datetime, Path]:
    backups = {}
    for path in directory.iterdir():
        with suppress(ValueError):
            backups[datetime.strptime(path.name, _FILENAME_FORMAT).replace(tzinfo=UTC)] = path
    return backups


def _run_and_log_backup(directory: Path) -> None:
    try:
        if path := create_backup_if_due(get_dsn(), directory.expanduser(), datetime.now(UTC)):
            logger.info("Wrote the scheduled backup %s.", path)
    except (HithertoError, OSError) as error:
        logger.error("The scheduled backup to %s failed, and will be retried: %s", directory, error)
