"""The default embedding model, downloaded into an empty cache."""

import subprocess
import sys

from graph.search.embeddings import MODEL_REVISIONS
from graph.settings import DEFAULT_EMBEDDING_MODEL
from tests.support.servers import build_environment


def test_pinned_revision_downloads_with_a_very_long_timeout(tmp_path):
    command = [sys.executable, "-c", "from graph.search.embeddings import preload_model; preload_model()"]
    subprocess.run(command, env=build_environment(cache=tmp_path) | {"HF_HUB_ETAG_TIMEOUT": "1500000000"}, check=True)
    revisions = {path.read_text().split()[0] for path in tmp_path.rglob("*.metadata")}
    assert revisions == {MODEL_REVISIONS[DEFAULT_EMBEDDING_MODEL]}
