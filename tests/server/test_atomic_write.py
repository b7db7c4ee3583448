import signal
import subprocess
import sys

import pytest

from server.atomic_write import open_atomic

WRITER_SCRIPT = """
import pathlib, sys
from server.atomic_write import open_atomic
with open_atomic(pathlib.Path(sys.argv[1])) as file:
    file.write(b"partial dump")
    file.flush()
    print(flush=True)
    sys.stdin.read()
"""


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_killed_writer_leaves_no_partial_file_and_running_writer_keeps_its_own(tmp_path, signal_number):
    def write_other_file():
        with open_atomic(tmp_path / "other") as file:
            file.write(b"complete")

    command = [sys.executable, "-c", WRITER_SCRIPT, tmp_path / "x.backup"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        write_other_file()
        assert [path.read_bytes() for path in tmp_path.glob(".hitherto-*/*")] == [b"partial dump"]
        writer.send_signal(signal_number)
        writer.wait()
    if signal_number == signal.SIGKILL:
        write_other_file()
    assert [path.name for path in tmp_path.iterdir()] == ["other"]
