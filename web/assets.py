"""Static files. Their URLs contain a content hash, so browsers can cache them indefinitely."""

import hashlib
from functools import cache
from pathlib import Path

from fastapi import Response
from fastapi.staticfiles import StaticFiles
from starlette.types import Scope

STATIC_DIRECTORY = Path(__file__).with_name("static")


class VersionedStaticFiles(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        is_current_version = scope["path_params"]["version"] == _compute_content_hash()
        response.headers["Cache-Control"] = "public, max-age=31536000, immutable" if is_current_version else "no-cache"
        return response


def get_asset_url(path: str) -> str:
    return f"/static/{_compute_content_hash()}/{path}"


@cache
def _compute_content_hash() -> str:
    digest = hashlib.sha256()
    for file in sorted(STATIC_DIRECTORY.rglob("*.*")):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:10]
