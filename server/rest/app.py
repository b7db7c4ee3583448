"""Assembly of the REST API."""

from fastapi import Depends, FastAPI

from server.rest import documents, export, openapi, sparql, tool_routes


def create_api_app() -> FastAPI:
    """Build an application with only the routes that the OpenAPI document describes."""
    app = FastAPI(
        title="Hitherto",
        version="1",
        openapi_url=None,  # `openapi.router` serves the schema, because FastAPI's own route skips the Host check
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    for router in (tool_routes.router, documents.router, export.router, sparql.router):
        app.include_router(router, prefix="/api/v1", dependencies=[Depends(openapi.BEARER_SCHEME)])
    return app
