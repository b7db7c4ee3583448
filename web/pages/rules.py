"""The rules of a knowledge base, their conclusions and their editor."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Form, Request, Response

from graph.model import rule_definitions
from graph.query import derived, subgraph
from graph.query import rules as rule_queries
from graph.query.snapshot import Snapshot
from graph.services import rules
from graph.text import sanitize_text
from web.dependencies import EditorContext, RequestedSnapshot, RuleId, ViewerContext
from web.parameters import FormFlag, FormText, Integer, QueryInteger, QueryText

router = APIRouter(prefix="/kb/{kb_id}/rules")

PAGE_SIZE = 40
CONDITION_FIELDS = ("attribute", "op", "value", "unit")
CONCLUSION_FIELDS_BY_KIND = {
    "class": ("class",),
    "attribute": ("attribute", "value", "formula", "unit"),
    "relation": ("relation", "link", "incoming"),
}


async def parse_rule_definition(
    request: Request, concludes: Annotated[Literal["class", "attribute", "relation"], Form()] = "class"
) -> dict[str, Any]:
    """Nest the form's fields, and drop blank rows. A `Form` model cannot declare numbered names like `link0.op`."""
    form = await request.form()  # cached: FastAPI has read it for `concludes`

    def get_values(name: str) -> list[str]:
        return [sanitize_text(value) for value in form.getlist(name) if isinstance(value, str)]

    def get_text(name: str) -> str:
        return next(iter(get_values(name)), "").strip()

    def parse_conditions(prefix: str) -> list[dict[str, str]]:
        rows = zip(*(get_values(prefix + name) for name in CONDITION_FIELDS), strict=False)
        return [dict(zip(CONDITION_FIELDS, row, strict=True)) for row in rows if row[0]]

    def parse_link(prefix: str) -> dict[str, Any]:
        return {
            **{name: get_text(prefix + name) for name in ("predicate", "incoming", "class", "name")},
            "entity": get_text(f"{prefix}entity_id") or get_text(f"{prefix}entity"),
            "conditions": parse_conditions(prefix),
        }

    links = [parse_link(f"link{index}.") for index in range(rule_definitions.MAX_LINKS)]
    return {
        "name": get_text("name"),
        "class": get_text("class"),
        "conditions": parse_conditions(""),
        "links": [link for link in links if link["predicate"]],
        "conclusion": {name: get_text(f"then.{name}") for name in CONCLUSION_FIELDS_BY_KIND[concludes]},
    }


@router.get("")
def list_rules(ctx: ViewerContext, snapshot: RequestedSnapshot, offset: QueryInteger = 0) -> Response:
    all_rules = rule_queries.list_rules(snapshot)
    page_rules = all_rules[offset : offset + PAGE_SIZE]
    return ctx.render(
        "rules/rules.html",
        rules=[(rule, rule_queries.describe_rule(snapshot, rule)) for rule in page_rules],
        counts=rule_queries.count_conclusions_by_rule(snapshot, [rule.id for rule in page_rules]),
        next_url=ctx.build_next_url(offset, PAGE_SIZE, len(all_rules)),
    )


@router.get("/edit")
def show_rule_form(ctx: EditorContext, snapshot: RequestedSnapshot, rule: QueryText = "") -> Response:
    stored_rule = rule_queries.get_rule(snapshot, ctx.ids.decode("rule", rule)) if rule else None
    definition = stored_rule.definition if stored_rule else {}
    entity_ids = [link["entity"] for link in definition.get("links", ()) if "entity" in link]
    return ctx.render(
        "rules/edit.html",
        snapshot=snapshot,
        rule=stored_rule,
        definition=definition,
        limits=rule_definitions,
        entity_names={public_id: _get_entity_name(snapshot, public_id) for public_id in entity_ids},
    )


@router.post("/edit")
def save_rule(
    ctx: EditorContext,
    definition: Annotated[dict[str, Any], Depends(parse_rule_definition)],
    rule: FormText = "",
    preview: FormFlag = False,
) -> Response:
    result = rules.save_rule(ctx.conn, ctx.auth, definition, ctx.decode_optional_id("rule", rule), preview=preview)
    if not preview:
        warning = " Its formula has no result for some values. Preview it to list them." if result.warnings else ""
        return ctx.redirect(ctx.build_object_url("rule", result.rule.id), f"The rule is saved.{warning}")
    return ctx.render(
        "rules/preview.html",
        ontology=result.ontology,
        effects=result.effects,
        description=result.description,
        derivations=result.conclusions,
    )


@router.get("/{rule_id}")
def show_rule(ctx: ViewerContext, snapshot: RequestedSnapshot, rule_id: RuleId, offset: QueryInteger = 0) -> Response:
    rule = rule_queries.get_rule(snapshot, rule_id)
    page = derived.list_rule_derivations(snapshot, rule.id, limit=PAGE_SIZE, offset=offset)
    versions = reversed(rule_queries.list_rule_versions(snapshot, rule.id))
    return ctx.render(
        "rules/rule.html",
        snapshot=snapshot,
        rule=rule,
        description=rule_queries.describe_rule(snapshot, rule),
        page=page,
        versions=[(version, rule_queries.describe_rule(snapshot, version)) for version in versions],
        next_url=ctx.build_next_url(offset, PAGE_SIZE, page.total_count),
    )


@router.post("/{rule_id}/remove")
def remove_rule(ctx: EditorContext, rule_id: RuleId) -> Response:
    rules.remove_rule(ctx.conn, ctx.auth, rule_id)
    return ctx.redirect(ctx.build_url("rules"), "The rule is removed, with its conclusions.")


@router.post("/{rule_id}/resume")
def resume_rule(
    ctx: EditorContext, rule_id: RuleId, max_conclusions: Annotated[Integer, Form(alias="most")] = 0
) -> Response:
    rules.resume_rule(ctx.conn, ctx.auth, rule_id, max_conclusions=max_conclusions or None)
    return ctx.redirect(ctx.build_object_url("rule", rule_id), "The rule was run again.")


def _get_entity_name(snapshot: Snapshot, public_id: str) -> str:
    entities = subgraph.get_canonical_entities(snapshot, [snapshot.ids.decode("entity", public_id)])
    return entities[0].name if entities else "An erased entity"
