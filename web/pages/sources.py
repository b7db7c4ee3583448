"""The Sources page: connectors and their latest runs."""

from typing import Annotated

from fastapi import APIRouter, Form, Response

from extract.connectors import registry, repository
from extract.connectors.protocol import ConnectorOptions
from extract.readers.facts.column_mapping import parse_column_mapping
from extract.services import connectors
from web.dependencies import AdminContext
from web.parameters import FormText, Parameters, QueryText, Text

router = APIRouter(prefix="/kb/{kb_id}/sources")


class ConnectorForm(Parameters):
    """`include` and `mapping` have one entry a line."""

    kind: Text = ""
    location: Text = ""
    credential: Text = ""
    every: Text = connectors.DEFAULT_INTERVAL
    extract: bool = False
    include: Text = ""
    branch: Text | None = None
    endpoint: Text | None = None
    region: Text | None = None
    query: Text | None = None
    mapping: Text = ""

    def build_options(self) -> ConnectorOptions:
        mapping = parse_column_mapping(_split_lines(self.mapping))
        return ConnectorOptions(
            _split_lines(self.include), self.branch, self.endpoint, self.region, self.query, mapping
        )


@router.get("")
def list_sources(ctx: AdminContext) -> Response:
    sources = [
        (connector, connectors.format_interval(connector.run_interval), repository.list_failures(ctx.conn, connector))
        for connector in connectors.list_connectors(ctx.conn, ctx.auth)
    ]
    return ctx.render("sources/sources.html", sources=sources, kinds=registry.CONNECTOR_KINDS)


@router.get("/new")
def show_source_form(ctx: AdminContext, kind: QueryText = "git") -> Response:
    option_names = registry.load_connector_class(kind).option_names
    return ctx.render("sources/new.html", kind=kind, details=registry.CONNECTOR_KINDS[kind], option_names=option_names)


@router.post("/new")
def add_source(ctx: AdminContext, form: Annotated[ConnectorForm, Form()]) -> Response:
    connector = connectors.add_connector(
        ctx.conn, ctx.auth, form.kind, form.location, form.build_options(),
        credential=form.credential, every=form.every, extract=form.extract,
    )  # fmt: skip
    connectors.start_run(ctx.conn, ctx.auth, str(connector.id))
    return ctx.redirect(ctx.build_url("sources"), "The source is added, and its first run is queued.")


@router.post("/run")
def run_source(ctx: AdminContext, id: FormText = "") -> Response:
    connectors.start_run(ctx.conn, ctx.auth, id)
    return ctx.redirect(ctx.build_url("sources"), "The run is queued.")


@router.post("/approve")
def approve_held_result(ctx: AdminContext, id: FormText = "", version: FormText = "") -> Response:
    connectors.approve_held_result(ctx.conn, ctx.auth, id, version)
    return ctx.redirect(ctx.build_url("sources"), "The result is approved, and a run is queued.")


@router.post("/credential")
def replace_credential(ctx: AdminContext, id: FormText = "", credential: FormText = "") -> Response:
    connectors.replace_credential(ctx.conn, ctx.auth, id, credential)
    return ctx.redirect(ctx.build_url("sources"), "The credential is replaced.")


@router.post("/remove")
def remove_source(ctx: AdminContext, id: FormText = "") -> Response:
    connectors.remove_connector(ctx.conn, ctx.auth, id)
    return ctx.redirect(ctx.build_url("sources"), "The source is removed. Its documents and facts remain.")


def _split_lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]
