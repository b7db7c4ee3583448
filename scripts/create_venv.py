"""Create a virtual environment on the Python that `.python-version` names, downloading that Python if necessary.

Usage: python3 create_venv.py DIRECTORY. This script itself runs on any Python from 3.10.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VERSION = (ROOT / ".python-version").read_text().strip()
DOWNLOAD_DIRECTORY = ROOT / ".python" / VERSION

# Runs in a temporary environment that has py-rattler, the installer that Hitherto also uses for Postgres.
INSTALL_SCRIPT = """
import asyncio, sys
from rattler import VirtualPackage, install, solve

async def install_python(version, prefix):
    specs = [f"python {version}.*", "python-gil"]
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=False)

asyncio.run(install_python(*sys.argv[1:]))
"""


def find_python() -> Path | None:
    """Return an interpreter of `VERSION` that can create environments. A version manager's shim may not run."""
    for candidate in (shutil.which(f"python{VERSION}"), DOWNLOAD_DIRECTORY / "bin" / f"python{VERSION}"):
        if candidate and Path(candidate).exists():
            probe = subprocess.run([candidate, "-c", "import ensurepip, venv"], capture_output=True)
            if probe.returncode == 0:
                return Path(candidate)
    return None


def download_python() -> Path:
    print(f"Python {VERSION} is not on PATH. Fetching it from conda-forge. This happens once.", flush=True)
    with tempfile.TemporaryDirectory() as installer_directory:
        subprocess.run([sys.executable, "-m", "venv", installer_directory], check=True)
        python = Path(installer_directory, "bin", "python")
        subprocess.run([python, "-m", "pip", "install", "-q", "-c", ROOT / "constraints.txt", "py-rattler"], check=True)
        shutil.rmtree(DOWNLOAD_DIRECTORY, ignore_errors=True)
        subprocess.run([python, "-c", INSTALL_SCRIPT, VERSION, DOWNLOAD_DIRECTORY], check=True)
    return DOWNLOAD_DIRECTORY / "bin" / f"python{VERSION}"


if __name__ == "__main__":
    try:
        subprocess.run([find_python() or download_python(), "-m", "venv", "--clear", sys.argv[1]], check=True)
    except subprocess.CalledProcessError:
        sys.exit(f"Could not set up Python {VERSION}; the cause is above. Put python{VERSION} on PATH and try again.")
