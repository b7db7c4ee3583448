"""The manual, from the same Markdown pages that agents search."""

import re
from collections import defaultdict
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse
from markdown_it import MarkdownIt
from markupsafe import Markup

from graph.documents.manual import get_manual_directory
from graph.errors import NotFoundError
from web.dependencies import UserContext
from web.parameters import Text

router = APIRouter(prefix="/docs")


class Chapter(NamedTuple):
    title: str
    sections: list[str]
    html: Markup


@router.get("")
def show_contents(ctx: UserContext) -> Response:
    return ctx.render("manual/contents.html", chapters=_load_chapters())


@router.get("/{name:path}")
def show_chapter(ctx: UserContext, name: Text) -> Response:
    if chapter := _load_chapters().get(name.removesuffix(".md")):
        return ctx.render("manual/chapter.html", chapter=chapter)
    if file := _list_attachments().get(name):
        return FileResponse(file)
    raise NotFoundError(f"The manual has no page {name[:80]!r}.")


@cache
def _list_attachments() -> dict[str, Path]:
    return {file.relative_to(get_manual_directory()).as_posix(): file for file in get_manual_directory().rglob("*.*")}


@cache
def _load_chapters() -> dict[str, Chapter]:
    chapters = {file.stem: _render_chapter(file) for file in get_manual_directory().glob("*.md")}
    return dict(sorted(chapters.items(), key=lambda item: (item[0] != "getting-started", item[1].title.casefold())))


def _render_chapter(file: Path) -> Chapter:
    markdown = MarkdownIt("commonmark", {"html": False}).enable("table")
    tokens = markdown.parse(re.sub(r"<!--.*?-->", "", file.read_text("utf-8"), flags=re.DOTALL))
    headings: dict[str, list[str]] = defaultdict(list)
    for token, next_token in pairwise(tokens):
        token.attrs.pop("style", None)  # a column's alignment, which the Content-Security-Policy would block
        if token.type == "heading_open":
            heading = "".join(child.content for child in next_token.children or ())
            token.attrSet("id", re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-"))
            headings[token.tag].append(heading)
        if token.type == "table_open":
            token.attrSet("tabindex", "0")  # a wide table scrolls, so it must be focusable
    html = Markup(markdown.renderer.render(tokens, markdown.options, {}))
    return Chapter(next(iter(headings["h1"]), file.stem), headings["h2"], html)
