"""The forms that permanently erase a document, an entity or a knowledge base."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from graph.errors import InvalidInputError
from graph.services import erasure
from web.dependencies import AdminContext, DocumentId, RequestedEntity
from web.parameters import FormList, FormText, Text
from web.templating import format_count

router = APIRouter(prefix="/kb/{kb_id}")

CONFIRMATION_WORD = "erase"


@router.get("/documents/{document_id}/erase")
def preview_document_erasure(ctx: AdminContext, document_id: DocumentId) -> Response:
    preview = erasure.erase_document(ctx.conn, ctx.auth, document_id, preview=True)
    return ctx.render(
        "erasure/erase.html",
        target_name="this document",
        preview=preview,
        selected_ids=(),
        confirmation_word=CONFIRMATION_WORD,
    )


@router.post("/documents/{document_id}/erase")
def erase_document(
    ctx: AdminContext, document_id: DocumentId, confirmation: FormText = "", fingerprint: FormText = ""
) -> Response:
    _check_confirmation(confirmation, CONFIRMATION_WORD)
    erasure.erase_document(ctx.conn, ctx.auth, document_id, expected_fingerprint=fingerprint or None)
    return ctx.redirect(ctx.build_url("documents"), "The document is erased from all of history.")


@router.get("/entities/{entity_id}/erase")
def preview_entity_erasure(
    ctx: AdminContext, entity: RequestedEntity, document: Annotated[tuple[Text, ...], Query()] = ()
) -> Response:
    selected_ids = ctx.decode_ids("document", document)
    preview = erasure.erase_entity(ctx.conn, ctx.auth, entity.id, selected_ids, preview=True)
    return ctx.render(
        "erasure/erase.html",
        target_name=entity.name,
        preview=preview,
        selected_ids=selected_ids,
        confirmation_word=CONFIRMATION_WORD,
    )


@router.post("/entities/{entity_id}/erase")
def erase_entity(
    ctx: AdminContext,
    entity: RequestedEntity,
    confirmation: FormText = "",
    document: FormList = (),
    fingerprint: FormText = "",
) -> Response:
    _check_confirmation(confirmation, CONFIRMATION_WORD)
    document_ids = ctx.decode_ids("document", document)
    result = erasure.erase_entity(ctx.conn, ctx.auth, entity.id, document_ids, expected_fingerprint=fingerprint or None)
    message = "The entity is erased from all of history."
    if result.mentions:
        message += f" It is still mentioned in {format_count(len(result.mentions), 'document')} that you kept."
    return ctx.redirect(ctx.build_url("activity"), message)


@router.post("/delete")
def delete_knowledge_base(ctx: AdminContext, confirmation: FormText = "") -> Response:
    _check_confirmation(confirmation, ctx.auth.knowledge_base.name)
    erasure.erase_knowledge_base(ctx.conn, ctx.auth)
    return ctx.redirect("/bases", "The knowledge base is deleted.")


def _check_confirmation(confirmation: str, expected: str) -> None:
    if confirmation.casefold() != expected.casefold():
        raise InvalidInputError(f"Type “{expected}” to confirm. Nothing was changed.")
