"""The location of Hitherto's manual."""

from importlib.resources import files
from pathlib import Path


def get_manual_directory() -> Path:
    """Return the directory of the manual's Markdown pages: in the package for a wheel install, docs/ in a checkout."""
    package_directory = Path(str(files("graph")))
    packaged_manual = package_directory / "manual"
    return packaged_manual if packaged_manual.is_dir() else package_directory.parent / "docs"
