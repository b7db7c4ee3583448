"""Registration of all page routers."""

from fastapi import Depends, FastAPI

from web import assets
from web.pages import (
    account,
    activity,
    changes,
    document,
    documents,
    duplicates,
    entity,
    entity_forms,
    erasure,
    fact_import,
    facts,
    graph,
    import_export,
    knowledge_bases,
    manual,
    members,
    oidc,
    ontology,
    review,
    review_document,
    review_feedback,
    review_forms,
    review_policies,
    review_queues,
    rules,
    search,
    sign_in,
    sources,
    sparql,
    users,
    webhooks,
)
from web.security import SecurityHeadersMiddleware, check_page_request

MAX_FORM_BYTES = 1 << 20
"""The default `max_body_size`. An upload route sets its own."""

# A static path must precede a parameterized path that also matches it: `documents` before `document`.
PAGE_MODULES = (
    sign_in, knowledge_bases, account, users, members, activity, review, review_forms, review_queues, duplicates, graph,
    sources, review_document, review_feedback, review_policies, webhooks,
    entity, entity_forms, facts, changes, documents, document, search, ontology, rules, import_export, fact_import,
    erasure, manual, sparql, oidc,
)  # fmt: skip


def register_pages(app: FastAPI) -> None:
    """Register the page routes. Call this last, so that API routes are matched first."""
    for module in PAGE_MODULES:
        app.include_router(
            module.router,
            dependencies=[Depends(check_page_request)],
            max_body_size=MAX_FORM_BYTES,
            include_in_schema=False,
        )
    app.mount("/static/{version}", assets.VersionedStaticFiles(directory=assets.STATIC_DIRECTORY))
    app.add_middleware(SecurityHeadersMiddleware)
