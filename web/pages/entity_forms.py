"""The forms that edit, merge, unmerge and split an entity."""

from typing import Annotated

from fastapi import APIRouter, Form, Response
from pydantic import Field

from graph.query import duplicates, entity_lookup
from graph.query.entity_facts import get_entity_facts
from graph.services import entities
from web.dependencies import EditorContext, EntityId, RequestedEntity, RequestedSnapshot
from web.parameters import FormFlag, FormList, FormText, Parameters, QueryText, Text, VerbatimText

router = APIRouter(prefix="/kb/{kb_id}/entities/{entity_id}")

MAX_FACTS_TO_SPLIT = 200
MAX_DUPLICATES = 5


class EntityForm(Parameters):
    name: Text = ""
    class_key: Text = Field("", alias="class")
    disambiguator: Text = ""
    added_alias: Text = Field("", alias="alias")
    removed_aliases: tuple[VerbatimText, ...] = Field((), alias="forget")


@router.get("/edit")
def show_edit_form(ctx: EditorContext, snapshot: RequestedSnapshot, entity: RequestedEntity) -> Response:
    names = entity_lookup.list_entity_names(snapshot, entity.id)
    return ctx.render("entity/edit.html", snapshot=snapshot, entity=entity, names=names)


@router.post("/edit")
def edit_entity(ctx: EditorContext, entity_id: EntityId, form: Annotated[EntityForm, Form()]) -> Response:
    entities.edit_entity(
        ctx.conn,
        ctx.auth,
        entity_id,
        name=form.name,
        class_key=form.class_key,
        disambiguator=form.disambiguator,
        added_aliases=[form.added_alias] if form.added_alias else [],
        removed_aliases=form.removed_aliases,
    )
    return ctx.redirect(ctx.build_object_url("entity", entity_id), "Saved.")


@router.get("/merge")
def show_merge_form(
    ctx: EditorContext,
    snapshot: RequestedSnapshot,
    entity: RequestedEntity,
    into: QueryText = "",
    into_id: QueryText = "",
) -> Response:
    """Ask for the target entity or, if `into` or `into_id` names one, preview the merge."""
    if not (into_id or into):
        suggestions = duplicates.find_entity_duplicates(snapshot, entity)[:MAX_DUPLICATES]
        return ctx.render("entity/merge.html", snapshot=snapshot, entity=entity, target=None, duplicates=suggestions)
    target = entity_lookup.resolve_entity(snapshot, into_id or into)
    effects = entities.merge_entities(ctx.conn, ctx.auth, entity.id, target.id, preview=True).effects
    return ctx.render("entity/merge.html", snapshot=snapshot, entity=entity, target=target, effects=effects)


@router.post("/merge")
def merge_entities(
    ctx: EditorContext, source_id: EntityId, into_id: FormText = "", queue: FormFlag = False, reason: FormText = ""
) -> Response:
    """Merge the entity into `into_id`. With `queue`, return to the review queue that opened the form."""
    target_id = ctx.ids.decode("entity", into_id)
    entities.merge_entities(ctx.conn, ctx.auth, source_id, target_id, reason=reason)
    redirect = ctx.redirect_back if queue else ctx.redirect
    return redirect(ctx.build_object_url("entity", target_id), "Merged. You can unmerge on the entity’s page.")


@router.post("/unmerge")
def unmerge_entity(ctx: EditorContext, source_id: EntityId, reason: FormText = "") -> Response:
    entities.unmerge_entity(ctx.conn, ctx.auth, source_id, reason=reason)
    return ctx.redirect(ctx.build_object_url("entity", source_id), "Unmerged. It has its own facts back.")


@router.get("/split")
def show_split_form(
    ctx: EditorContext, snapshot: RequestedSnapshot, entity: RequestedEntity, predicate: QueryText = ""
) -> Response:
    page = get_entity_facts(snapshot, entity, predicate=predicate or None, limit=MAX_FACTS_TO_SPLIT)
    return ctx.render("entity/split.html", snapshot=snapshot, page=page)


@router.post("/split")
def split_entity(
    ctx: EditorContext, entity_id: EntityId, fact: FormList = (), disambiguator: FormText = ""
) -> Response:
    fact_ids = ctx.decode_ids("fact", fact, MAX_FACTS_TO_SPLIT)
    result = entities.split_entity(ctx.conn, ctx.auth, entity_id, fact_ids, disambiguator=disambiguator)
    return ctx.redirect(
        ctx.build_object_url("entity", result.new_entity.id),
        "This is the namesake, with the facts you moved.",
        undo=result.transaction_time,
    )
