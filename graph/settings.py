"""All settings, read from HITHERTO_* environment variables or a .env file."""

import os
from functools import cache
from pathlib import Path
from typing import Literal, Self
from uuid import UUID

import platformdirs
from pydantic import Field, ValidationError, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from graph.errors import InvalidInputError

# Under root, Postgres runs as another account, which cannot access programs stored in /root.
RUNS_AS_ROOT = os.geteuid() == 0
DEFAULT_EMBEDDING_MODEL = "Xenova/all-MiniLM-L6-v2"
DEFAULT_RERANK_MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"
_PUBLIC_OIDC_ISSUERS = ("https://accounts.google.com", "https://gitlab.com")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="HITHERTO_", env_file=".env", env_ignore_empty=True, extra="ignore")

    home: Path = Field(
        default=Path("/var/lib/hitherto") if RUNS_AS_ROOT else platformdirs.user_data_path("hitherto"),
        description="Directory that contains the embedded database.",
    )
    cache: Path = Field(
        default=Path("/var/cache/hitherto") if RUNS_AS_ROOT else platformdirs.user_cache_path("hitherto"),
        description="Directory for downloaded programs and models. Several deployments can share it.",
    )
    database_url: str | None = Field(
        default=None, repr=False, description="URL of a Postgres 15 or newer. If unset, the embedded one runs."
    )
    pool_size: int = Field(default=16, ge=2, description="Maximum size of each process's connection pool.")
    host: str = Field(default="127.0.0.1", description="Address that the server listens on.")
    port: int = Field(default=1516, ge=1, le=65535, description="Port that the server listens on.")
    public_url: str | None = Field(
        default=None,
        pattern=r"^https?://[^/]+/?$",
        description="External URL of the server, if it is behind a reverse proxy.",
    )
    allowed_hosts: str = Field(
        default="",
        description="Private hosts that webhooks, connectors and `add_from_url` may reach, separated by commas: "
        "names, `*.domain`, IP addresses or CIDR ranges, each with an optional `:port`.",
    )
    allowed_directories: str = Field(default="", description="Colon-separated directories that connectors may read.")
    credential_key: str | None = Field(
        default=None,
        min_length=32,
        repr=False,
        description="Key that encrypts connectors' credentials. If unset, `credential.key` in the home directory.",
    )
    rate_limit: int = Field(default=600, ge=0, description="Requests per minute per token; 0 disables the limit.")
    daily_writes: int = Field(default=2_000, ge=0, description="Writes per 24 hours per token; 0 disables the limit.")
    embedding_model: str = Field(
        default=DEFAULT_EMBEDDING_MODEL,
        description="Embedding model of new knowledge bases: a Hugging Face name or a directory. "
        "Any model but the default requires the `models` extra.",
    )
    rerank_model: str = Field(
        default=DEFAULT_RERANK_MODEL,
        description="Cross-encoder of `recall` and `rerank`. Any model but the default requires the `models` extra.",
    )
    recall_rerank: bool = Field(
        default=True, description="Whether `recall` uses the cross-encoder. Without it, it is faster and less accurate."
    )
    search_memory: int = Field(
        default=256, ge=0, description="Megabytes of search indexes that a process caches for idle knowledge bases."
    )
    sparql_timeout: float = Field(default=10, gt=0, description="Seconds that one SPARQL query may run.")
    sparql_memory: int = Field(
        default=2_000, ge=200, description="Megabytes for one knowledge base's SPARQL store and its running query."
    )
    activity_retention_days: int = Field(
        default=0, ge=0, le=100_000, description="Days that audit log entries are kept; 0 keeps them forever."
    )
    job_retention_days: int = Field(
        default=0, ge=0, le=100_000, description="Days that finished jobs are kept; 0 keeps them forever."
    )
    backup_directory: Path | None = Field(
        default=None, description="Directory for scheduled backups. If unset, none are made."
    )
    backup_interval_hours: float = Field(default=24, gt=0, le=100_000, description="Hours between scheduled backups.")
    backup_count: int = Field(default=7, ge=1, description="Number of scheduled backups that are kept.")
    log_level: Literal["debug", "info", "warning"] = Field(default="info", description="`debug` logs every request.")
    log_format: Literal["text", "json"] = Field(default="text", description="`json` writes one object per line.")
    metrics_token: str | None = Field(
        default=None, repr=False, description="Bearer token for /metrics. If unset, metrics are disabled."
    )
    spacy_model: Path | None = Field(
        default=None, description="Directory that contains en_core_web_md, to use instead of downloading it."
    )
    tesseract: Path | None = Field(
        default=None, description="Tesseract program to use for OCR instead of downloading it."
    )
    ocr_languages: str = Field(
        default="eng", pattern=r"^\w+(\+\w+)*$", description="Tesseract's language codes, joined by `+`: `eng+deu`."
    )
    llm_url: str | None = Field(
        default=None,
        pattern=r"^https?://\S+$",
        repr=False,
        description="Base URL of an OpenAI-compatible API, for the knowledge bases that enable the LLM extractor.",
    )
    llm_model: str | None = Field(default=None, description="Model that the LLM extractor requests.")
    llm_api_key: str | None = Field(
        default=None, pattern=r"^[!-~]+$", repr=False, description="Bearer token for the LLM endpoint, if it needs one."
    )
    llm_timeout: float = Field(
        default=45, gt=0, description="Seconds to wait for the LLM endpoint before the local model is used."
    )
    oidc_issuer: str | None = Field(
        default=None,
        pattern=r"^(https://[^/\s]+|http://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?)(/\S*)?$",
        description="Issuer URL of an OpenID Connect provider. If unset, single sign-on is disabled.",
    )
    oidc_client_id: str | None = Field(default=None, description="Client id at the OpenID Connect provider.")
    oidc_client_secret: str | None = Field(
        default=None, repr=False, description="Client secret at the OpenID Connect provider."
    )
    oidc_scopes: str = Field(
        default="openid email profile", description="Scopes requested from the provider, separated by spaces."
    )
    oidc_allowed_domains: str = Field(
        default="", description="Email domains that may use single sign-on, separated by commas. If unset, all may."
    )
    oidc_groups_claim: str = Field(default="groups", description="Claim that lists a user's groups.")
    oidc_group_roles: dict[str, dict[UUID, Literal["viewer", "editor", "admin"]]] = Field(
        default={}, description="JSON object that maps each group to its role in each knowledge base, by id."
    )
    oidc_admin_group: str | None = Field(default=None, description="Group whose members are admins of the server.")
    password_sign_in: bool = Field(
        default=True, description="`false` leaves single sign-on as the only way to sign in."
    )

    @model_validator(mode="after")
    def check_sign_in_settings(self) -> Self:
        if bool(self.oidc_issuer) != bool(self.oidc_client_id):
            raise ValueError("Set both HITHERTO_OIDC_ISSUER and HITHERTO_OIDC_CLIENT_ID, or neither.")
        if not self.password_sign_in and not self.oidc_issuer:
            raise ValueError("HITHERTO_PASSWORD_SIGN_IN=false requires HITHERTO_OIDC_ISSUER.")
        if self.oidc_issuer in _PUBLIC_OIDC_ISSUERS and not self.oidc_allowed_domains.strip(", "):
            raise ValueError(f"Anyone can register at {self.oidc_issuer}, so set HITHERTO_OIDC_ALLOWED_DOMAINS.")
        return self

    @property
    def is_llm_configured(self) -> bool:
        return bool(self.llm_url and self.llm_model)


@cache
def get_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        messages = (
            f"HITHERTO_{str(detail['loc'][0]).upper()}: {detail['msg']}"
            if detail["loc"]
            else str(detail["ctx"]["error"])
            for detail in error.errors()
        )
        raise InvalidInputError("; ".join(messages)) from None
    except SettingsError as error:
        raise InvalidInputError(f"A HITHERTO_* setting is not valid JSON: {error}.") from None
