"""Assembly of the ASGI application."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext

from fastapi import FastAPI
from starlette.routing import Route, Router
from starlette.types import ASGIApp

from graph.db.connection import Database
from server import monitoring
from server.mcp.endpoint import ROUTE, Endpoint
from server.oauth.routes import register_oauth_routes
from server.rest import health, openapi
from server.rest.app import create_api_app
from web.errors import register_error_handlers
from web.lock_queue import LockQueue
from web.router import register_pages


def create_app(database: Database, background: Callable[[], AbstractContextManager[object]] = nullcontext) -> ASGIApp:
    """Build the ASGI application. The `background` context stays open for its lifespan.

    MCP requests need none of FastAPI's middleware, so they are routed first.
    """
    fastapi_app = create_fastapi_app(database)
    mcp_endpoint = Endpoint(database, fastapi_app.state.lock_queue)

    @asynccontextmanager
    async def lifespan(app: object) -> AsyncIterator[None]:
        with background():
            async with mcp_endpoint.run_lifespan():
                yield

    routes = Router([Route(ROUTE, mcp_endpoint)], default=fastapi_app, lifespan=lifespan)
    return monitoring.MetricsMiddleware(routes)


def create_fastapi_app(database: Database) -> FastAPI:
    """Build the FastAPI application that serves the pages and the REST routes."""
    app = create_api_app()
    app.state.database = database
    app.state.lock_queue = LockQueue(database)
    register_error_handlers(app)
    for router in (health.router, monitoring.router, openapi.router):
        app.include_router(router, include_in_schema=False)
    register_oauth_routes(app)
    register_pages(app)
    return app
