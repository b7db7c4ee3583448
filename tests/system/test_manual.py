"""Tests that the manual matches the product."""

import re
from pathlib import Path

import pytest
from typer.main import get_command

from graph.settings import Settings
from server.cli import app

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
OPERATING_PAGE_TEXT = (ROOT / "docs/operating.md").read_text()


def iter_command_names(group, prefix=""):
    for name, command in group.commands.items():
        yield from iter_command_names(command, f"{name} ") if hasattr(command, "commands") else [prefix + name]


def test_manual_lists_every_setting_with_its_description():
    documented = dict(re.findall(r"^\| `HITHERTO_(\w+)` \|.*\| (.*) \|$", OPERATING_PAGE_TEXT, re.MULTILINE))
    assert documented == {name.upper(): field.description for name, field in Settings.model_fields.items()}


def test_manual_lists_every_command():
    assert [
        command for command in iter_command_names(get_command(app)) if f"`{command}`" not in OPERATING_PAGE_TEXT
    ] == []


def test_readme_links_to_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
