"""The command that shows and sets a knowledge base's locale."""

from dataclasses import asdict
from typing import Annotated

import typer

from server.cli.console import JsonOption, KbArgument, open_as_operator, print_result


def configure_locale(
    kb: KbArgument,
    time_zone: Annotated[str | None, typer.Option(help="An IANA name, such as Europe/London.")] = None,
    date_order: Annotated[str | None, typer.Option(metavar="dmy|mdy|none", help="How 6/3/2024 is read.")] = None,
    currency: Annotated[str | None, typer.Option(help="The currency of a bare $, such as CAD.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Show or set the time zone, the date order and the currency of a bare $."""
    from graph.auth import locales
    from graph.model.locale import parse_locale

    with open_as_operator(kb) as (conn, auth):
        locale = locales.load_locale(conn, auth.kb)
        if (time_zone, date_order, currency) != (None, None, None):
            locale = parse_locale(
                locale.time_zone if time_zone is None else time_zone,
                (locale.date_order or "none") if date_order is None else date_order,
                locale.dollar_currency if currency is None else currency,
            )
            locales.update_locale(conn, auth, locale)
    lines = [
        f"Time zone: {locale.time_zone}",
        f"Date order: {locale.date_order or 'none'}",
        f"Currency of $: {locale.dollar_currency}",
    ]
    print_result(as_json, asdict(locale), lines)
