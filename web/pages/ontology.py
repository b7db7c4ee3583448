"""The classes and predicates of a knowledge base, and their editor."""

from collections.abc import Mapping
from typing import Annotated, get_args

from fastapi import APIRouter, Form, Query, Response

from graph.model.literals import Datatype
from graph.model.ontology import Class, Predicate, Temporal, Term
from graph.services import ontology, ontology_upgrade
from graph.services.ontology import TermKind
from graph.text import fold_text, validate_line
from web.dependencies import EditorContext, RequestedSnapshot, ViewerContext
from web.parameters import Integer, Parameters, Text

router = APIRouter(prefix="/kb/{kb_id}/ontology")

PAGE_SIZE = 100
DATATYPES: tuple[Datatype, ...] = get_args(Datatype.__value__)
TRAIT_LABELS = {
    "functional": "One object at a time",
    "inverse_functional": "One subject at a time",
    "symmetric": "Symmetric",
    "transitive": "Transitive",
}


class TermListQuery(Parameters):
    kind: TermKind = "predicate"
    q: Text = ""
    offset: Integer = 0


class TermReference(Parameters):
    kind: TermKind = "predicate"
    key: Text = ""
    """Empty for a new term."""


class TermForm(TermReference):
    """Lists, such as `parents` and `text_details` (the qualifiers of one datatype), are comma-separated."""

    preview: bool = False
    label: Text = ""
    comment: Text = ""
    parents: Text = ""
    temporal: Temporal = "state"
    datatype: Datatype | None = None
    domain: Text = ""
    range: Text = ""
    unit: Text = ""
    functional: bool = False
    inverse_functional: bool = False
    symmetric: bool = False
    transitive: bool = False
    inverse_of: Text = ""
    mapped_to: Text = ""
    phrases: Text = ""
    text_details: Text = ""
    number_details: Text = ""
    date_details: Text = ""
    bool_details: Text = ""


@router.get("")
def list_terms(ctx: ViewerContext, snapshot: RequestedSnapshot, query: Annotated[TermListQuery, Query()]) -> Response:
    terms_by_key: Mapping[str, Term] = (
        snapshot.ontology.classes if query.kind == "class" else snapshot.ontology.predicates
    )
    search_text = fold_text(query.q)
    terms = [term for key, term in sorted(terms_by_key.items()) if search_text in fold_text(f"{key} {term.label}")]
    return ctx.render(
        "ontology/ontology.html",
        snapshot=snapshot,
        kind=query.kind,
        terms=terms[query.offset : query.offset + PAGE_SIZE],
        next_url=ctx.build_next_url(query.offset, PAGE_SIZE, len(terms)),
        traits=TRAIT_LABELS,
        missing_terms=ontology_upgrade.list_missing_terms(snapshot.ontology),
    )


@router.post("/upgrade")
def upgrade_ontology(ctx: EditorContext) -> Response:
    ontology_upgrade.upgrade_ontology(ctx.conn, ctx.auth)
    return ctx.redirect(ctx.build_url("ontology"), "The ontology is up to date.")


@router.get("/term")
def show_term_form(
    ctx: EditorContext, snapshot: RequestedSnapshot, query: Annotated[TermReference, Query()]
) -> Response:
    if query.key:
        term = ontology.get_term(snapshot.ontology, query.kind, query.key)
    else:
        term = Class("", "") if query.kind == "class" else Predicate("", "")
    return ctx.render(f"ontology/{query.kind}.html", term=term, traits=TRAIT_LABELS, datatypes=DATATYPES)


@router.post("/term")
def save_term(ctx: EditorContext, form: Annotated[TermForm, Form()]) -> Response:
    result = ontology.save_term(ctx.conn, ctx.auth, _build_term(form), preview=form.preview)
    if form.preview:
        return ctx.render("parts/preview.html", effects=result.effects, ontology=result.ontology)
    return ctx.redirect_back(ctx.build_url("ontology", kind=form.kind), "Saved.")


@router.post("/remove")
def remove_term(ctx: EditorContext, form: Annotated[TermReference, Form()]) -> Response:
    ontology.remove_term(ctx.conn, ctx.auth, form.kind, form.key)
    return ctx.redirect_back(ctx.build_url("ontology", kind=form.kind), "Removed.")


def _build_term(form: TermForm) -> Term:
    if form.kind == "class":
        return Class(form.key, form.label, comment=form.comment or None, parents=_split_list(form.parents))
    return Predicate(
        form.key,
        form.label,
        comment=form.comment or None,
        parents=_split_list(form.parents),
        temporal=form.temporal,
        domain=_split_list(form.domain),
        range=_split_list(form.range),
        datatype=form.datatype,
        unit=form.unit,
        functional=form.functional,
        inverse_functional=form.inverse_functional,
        symmetric=form.symmetric,
        transitive=form.transitive,
        inverse_of=next(iter(_split_list(form.inverse_of)), None),
        mapped_to=next(iter(_split_list(form.mapped_to)), None),
        phrases=_split_list(form.phrases),
        qualifiers={
            name: datatype for datatype in DATATYPES for name in _split_list(getattr(form, f"{datatype}_details"))
        },
    )


def _split_list(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(validate_line(item, "An item of the list") for item in text.split(",") if item.strip()))
