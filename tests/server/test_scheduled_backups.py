from datetime import UTC, datetime, timedelta

import pytest

from graph.db.connection import connect
from graph.db.migrate import apply_migrations
from graph.errors import InvalidStateError
from graph.settings import get_settings
from server import scheduled_backups
from server.backup import restore_backup
from server.periodic_tasks import PERIODIC_TASKS
from tests.support.servers import wait_until

START_TIME = datetime(2030, 1, 1, tzinfo=UTC)


@pytest.fixture(scope="module")
def migrated_dsn(database_factory):
    dsn = database_factory()
    with connect(dsn) as conn:
        apply_migrations(conn)
    return dsn


def test_backups_follow_interval_and_rotate(migrated_dsn, database_factory, tmp_path, monkeypatch):
    monkeypatch.setattr(get_settings(), "backup_count", 2)
    (tmp_path / "manual.backup").touch()
    paths = [
        scheduled_backups.create_backup_if_due(migrated_dsn, tmp_path, START_TIME + timedelta(hours=hours))
        for hours in (0, 23, 24, 48)
    ]
    assert paths[1] is None
    expected = ["hitherto-20300102T000000Z.backup", "hitherto-20300103T000000Z.backup", "manual.backup"]
    assert sorted(path.name for path in tmp_path.glob("*.backup")) == expected
    empty_dsn = database_factory()
    with pytest.raises(InvalidStateError):
        scheduled_backups.create_backup_if_due(empty_dsn, tmp_path, START_TIME + timedelta(days=9))
    assert sorted(path.name for path in tmp_path.glob("*.backup")) == expected
    assert restore_backup(empty_dsn, paths[-1]) == 0


def test_periodic_task_writes_backup(migrated_dsn, tmp_path, monkeypatch):
    monkeypatch.setattr(get_settings(), "backup_directory", tmp_path / "backups")
    monkeypatch.setattr(scheduled_backups, "get_dsn", lambda: migrated_dsn)
    [task] = [task for task in PERIODIC_TASKS if task.name == "create_scheduled_backup"]
    assert task.run_batch(None) is False
    wait_until(lambda: list(tmp_path.glob("backups/hitherto-*.backup")))
