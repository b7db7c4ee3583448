"""Flash messages for the next page. They are stored in a cookie, so they must not contain user text."""

from datetime import datetime
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode

from fastapi import Request, Response

from graph.model.time_values import format_rfc3339

_COOKIE_NAME = "hitherto_flash"


class FlashMessage(NamedTuple):
    text: str
    undo: str | None


def set_flash_message(response: Response, text: str, undo: datetime | None) -> None:
    fields = {"text": text, "undo": format_rfc3339(undo) if undo else ""}
    response.set_cookie(_COOKIE_NAME, urlencode(fields), max_age=30, httponly=True)


def get_flash_message(request: Request) -> FlashMessage | None:
    fields = dict(parse_qsl(request.cookies.get(_COOKIE_NAME, "")))
    return FlashMessage(fields["text"], fields.get("undo")) if "text" in fields else None


def clear_flash_message(response: Response) -> None:
    response.delete_cookie(_COOKIE_NAME, httponly=True)
