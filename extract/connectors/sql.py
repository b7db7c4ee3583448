"""The `sql` connector: the rows of one read-only SELECT on another Postgres, as a fact file."""

import csv
import hashlib
import io
import os
import re
from datetime import date
from decimal import Decimal
from typing import Any, override

import psycopg
import sqlglot
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from sqlglot import exp
from sqlglot.errors import ErrorLevel, SqlglotError

from extract.connectors.protocol import ChangePage, Connector, ConnectorConfig, Item, ItemContent
from graph.errors import ForbiddenError, InvalidInputError, UnavailableError
from graph.outbound_http import resolve_allowed_addresses

MAX_QUERY_LENGTH = 10_000
MAX_RESULT_CHARACTERS = 100_000_000
RESULT_FILENAME = "query.csv"
_ALLOWED_PARAMETERS = ("host", "port", "dbname", "user", "sslmode")
_SESSION_SQL = """
    SET LOCAL statement_timeout = '120s'; SET LOCAL TIME ZONE 'UTC'; SET LOCAL DateStyle = ISO;
    SET LOCAL standard_conforming_strings = on"""
# A read-only transaction permits these, although they have side effects, read files, or run a string as SQL.
_DENIED_FUNCTION_PATTERN = re.compile(
    r"(?i)pg_|lo_|dblink|set_config|nextval|setval|ts_stat|ts_rewrite|crosstab|connectby|\w+_to_xml"
)


class SqlConnector(Connector):
    option_names = frozenset({"query", "mapping"})

    def __init__(self, config: ConnectorConfig) -> None:
        if config.extract:
            raise InvalidInputError("extract does not apply to a sql connector, whose rows are already facts.")
        self._query = validate_query(config.options.query or "")
        try:
            self._parameters: dict[str, Any] = conninfo_to_dict(config.location)
        except psycopg.Error:  # the message may quote a password
            raise InvalidInputError("The location must be a URL such as postgresql://host:5432/database.") from None
        if unknown_names := sorted(self._parameters.keys() - _ALLOWED_PARAMETERS):
            raise InvalidInputError(
                f"The location has the parameter {unknown_names[0]}; it may have {', '.join(_ALLOWED_PARAMETERS)}. "
                "Give a password in the credential, as USER:PASSWORD."
            )
        user, _, self._password = (config.credential or "").partition(":")
        self._parameters |= {"user": user or self._parameters.get("user"), "port": self._parameters.get("port", "5432")}
        host, port = str(self._parameters.get("host", "")), str(self._parameters["port"])
        if (
            not (host and self._parameters["user"] and self._parameters.get("dbname") and port.isdecimal())
            or "," in host
        ):
            raise InvalidInputError("The location and credential must name one host, a database and a user.")
        self._is_socket = host.startswith(("/", "@"))
        if self._is_socket and not config.is_operator:
            raise ForbiddenError("Only an operator can connect to a Unix socket, with hitherto connector add.")

    @override
    def list_changes(self, cursor: str | None) -> ChangePage:
        return ChangePage([Item(RESULT_FILENAME, None)])

    @override
    def fetch_item(self, item: Item, stored_version: str | None) -> ItemContent:
        try:
            with psycopg.connect(self._build_dsn()) as conn:
                conn.read_only = True
                conn.execute(_SESSION_SQL)
                with conn.cursor("connector") as cursor:
                    cursor.itersize = 2_000
                    cursor.execute(self._query.encode())
                    lines, length = [_format_row([column.name for column in cursor.description or ()])], 0
                    for row in cursor:
                        lines.append(_format_row(row))
                        if (length := length + len(lines[-1])) > MAX_RESULT_CHARACTERS:
                            raise InvalidInputError(f"The result exceeds {MAX_RESULT_CHARACTERS:,} characters.")
                conn.rollback()
        except psycopg.Error as error:
            raise UnavailableError(f"The query failed: {str(error).strip().splitlines()[0]}") from None
        data = "".join([lines[0], *sorted(lines[1:])]).encode()  # sorted, so that the same rows have the same digest
        return ItemContent(data, RESULT_FILENAME, "import", hashlib.sha256(data).hexdigest())

    def _build_dsn(self) -> str:
        """Return a DSN with the checked addresses, and with none of the server's own Postgres credentials."""
        parameters = dict(self._parameters)
        if not self._is_socket:
            addresses = resolve_allowed_addresses(parameters["host"], int(parameters["port"]))
            parameters["host"] = ",".join(parameters["host"] for _ in addresses)
            parameters["hostaddr"] = ",".join(map(str, addresses))
        return make_conninfo(
            password=self._password or "none",  # libpq would replace an empty one with PGPASSWORD
            passfile=os.devnull,
            sslcertmode="disable",
            gssencmode="disable",
            require_auth="!gss,!sspi",
            connect_timeout=10,
            client_encoding="UTF8",
            application_name="hitherto connector",
            **parameters,
        )


def validate_query(query: str) -> str:
    """Return `query` regenerated from its syntax tree, so that Postgres cannot parse it differently."""
    if not query.strip() or len(query) > MAX_QUERY_LENGTH:
        raise InvalidInputError(f"A sql connector requires a query of at most {MAX_QUERY_LENGTH:,} characters.")
    try:
        generated = _parse_select(query).sql("postgres", comments=False, unsupported_level=ErrorLevel.RAISE)
        _parse_select(generated)  # in case generation turned a string literal into syntax
    except (SqlglotError, RecursionError) as error:
        raise InvalidInputError(f"The query is not a valid Postgres SELECT: {str(error).splitlines()[0]}") from None
    return generated


def _parse_select(query: str) -> exp.Query:
    statements = [node for node in sqlglot.parse(query, "postgres") if node and not isinstance(node, exp.Semicolon)]
    if len(statements) != 1 or not isinstance(statement := statements[0], exp.Query):
        raise InvalidInputError("The query must be exactly one SELECT.")
    if statement.find(exp.DML, exp.DDL, exp.Into, exp.Lock, exp.Command):
        raise InvalidInputError(
            "The query must only read: INSERT, UPDATE, DELETE, INTO and FOR UPDATE are not allowed."
        )
    for function in statement.find_all(exp.Anonymous):
        if _DENIED_FUNCTION_PATTERN.match(function.name):
            raise InvalidInputError(f"The query calls {function.name}, which is not allowed.")
    return statement


def _format_row(row: Any) -> str:
    output = io.StringIO()
    csv.writer(output, quoting=csv.QUOTE_ALL).writerow(map(_format_value, row))
    return output.getvalue()


def _format_value(value: object) -> object:
    match value:
        case bool():
            return str(value).lower()
        case date():
            return value.isoformat()
        case Decimal():
            return f"{value:f}"
        case _:
            return value
