"""Programs and models, downloaded once into the cache directory that all home directories share."""

import asyncio
import shutil
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock
from rich.console import Console

from graph.errors import UnavailableError
from graph.settings import get_settings

CONDA_CHANNELS = ["conda-forge"]
POSTGRES_MAJOR_VERSION = 18
SPACY_MODEL_SPEC = "spacy-model-en_core_web_md ==3.8.0 pyhd8ed1ab_0"
SPACY_MODEL_SHA256 = "7f17980c348cfb26040533a7f94aa228740375c5645256b1861a52a546f14a6c"


def ensure_postgres_binaries(major_version: int = POSTGRES_MAJOR_VERSION) -> Path:
    """Return the Postgres `bin` directory, first downloading Postgres with pgvector and contrib if necessary."""
    offline_hint = "set HITHERTO_DATABASE_URL to an existing Postgres"
    specs = [f"postgresql {major_version}.*", "pgvector"]
    prefix = ensure_conda_environment(
        f"postgres-{major_version}", f"Postgres {major_version} with pgvector (42 MB)", specs, offline_hint
    )
    if _is_relocated(prefix):
        with FileLock(prefix.parent / f"{prefix.name}.lock"):
            failure = _run_in_thread(_relink_packages(prefix)) if _is_relocated(prefix) else None
            if failure:
                raise UnavailableError(
                    f"Postgres was copied to {prefix} and could not be relinked for that path: {failure}. Copy the "
                    f"whole cache, {prefix.parent / 'conda'} and symbolic links included, or {offline_hint}."
                ) from failure
    return prefix / "bin"


def ensure_spacy_model() -> Path | str:
    """Return the argument for `spacy.load`: the configured directory, an installed package or the downloaded model."""
    if directory := get_settings().spacy_model:
        if not (directory / "config.cfg").exists():
            raise UnavailableError(
                f"HITHERTO_SPACY_MODEL is {directory}, which contains no spaCy model. Set it to the directory with "
                "config.cfg, or unset it to download the model."
            )
        return directory
    if find_spec("en_core_web_md"):
        return "en_core_web_md"
    offline_hint = "set HITHERTO_SPACY_MODEL to a directory that contains en_core_web_md"
    package = _ensure_downloaded(
        "en_core_web_md-3.8", "spaCy's English model (30 MB)", offline_hint, _unpack_spacy_model
    )
    return next(package.glob("site-packages/en_core_web_md/*/config.cfg")).parent


def ensure_conda_environment(name: str, title: str, specs: list[str], offline_hint: str) -> Path:
    """Return the prefix of the cached environment `name`, first installing `specs` in it if necessary."""
    return _ensure_downloaded(name, title, offline_hint, partial(_install_packages, specs))


def _ensure_downloaded(
    name: str, title: str, offline_hint: str, fetch: Callable[[Path], Coroutine[None, None, None]]
) -> Path:
    directory = get_settings().cache.absolute() / name
    marker_file = directory / ".complete"
    if marker_file.exists():
        return directory
    with FileLock(directory.parent / f"{name}.lock"):
        if marker_file.exists():
            return directory
        shutil.rmtree(directory, ignore_errors=True)
        console = Console(stderr=True)
        console.print(f"Fetching {title} from conda-forge. This happens once.")
        with console.status("Downloading"):
            error = _run_in_thread(fetch(directory))
        if error:
            raise UnavailableError(
                f"Could not fetch {title}: {error}. Check the network and try again. Offline, copy "
                f"{directory.parent} from a machine that has it, or {offline_hint}."
            ) from error
        marker_file.touch()
    return directory


def _run_in_thread(coroutine: Coroutine[None, None, None]) -> BaseException | None:
    """Return the exception that `coroutine` raised, if any. The caller's thread may already run an event loop."""
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(asyncio.run, coroutine).exception()


def _is_relocated(prefix: Path) -> bool:
    """Return whether `prefix` was installed at another path.

    Conda writes the installation prefix into binaries, so a relocated Postgres finds no time zone data.
    """
    try:
        first_line = (prefix / "lib" / "pkgconfig" / "libpq.pc").read_text("utf-8").partition("\n")[0]
        return not prefix.samefile(first_line.removeprefix("prefix="))
    except OSError:
        return True


async def _relink_packages(prefix: Path) -> None:
    """Install the same builds again from the package cache, offline. `prefix` is replaced last."""
    from rattler import PrefixRecord, install

    staging_directory = prefix.with_name(f"{prefix.name}.staging")
    shutil.rmtree(staging_directory, ignore_errors=True)
    await install(
        [PrefixRecord.from_path(path) for path in prefix.glob("conda-meta/*.json")],
        staging_directory,
        cache_dir=prefix.parent / "conda" / "packages",
        alternative_target_prefix=prefix,
        show_progress=False,
    )
    (staging_directory / ".complete").touch()
    outdated_directory = prefix.with_name(f"{prefix.name}.outdated")
    shutil.rmtree(outdated_directory, ignore_errors=True)
    prefix.rename(outdated_directory)
    staging_directory.rename(prefix)
    shutil.rmtree(outdated_directory)


async def _install_packages(specs: list[str], directory: Path) -> None:
    from rattler import Gateway, VirtualPackage, install, solve

    records = await solve(
        CONDA_CHANNELS,
        specs,
        gateway=Gateway(cache_dir=directory.parent / "conda"),
        virtual_packages=VirtualPackage.detect(),
    )
    await install(records, directory, cache_dir=directory.parent / "conda" / "packages", show_progress=False)


async def _unpack_spacy_model(directory: Path) -> None:
    from rattler import Client, Gateway
    from rattler.package_streaming import download_and_extract

    gateway = Gateway(cache_dir=directory.parent / "conda")
    query_results = await gateway.query(CONDA_CHANNELS, ["noarch"], [SPACY_MODEL_SPEC], recursive=False)
    record = max(record for records in query_results for record in records)
    await download_and_extract(Client(), record.url, directory, bytes.fromhex(SPACY_MODEL_SHA256))
