"""Commands for users, knowledge bases and tokens."""

import sys
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from server.cli.console import JsonOption, KbArgument, open_as_operator, open_connection, print_result
from server.cli.locale import configure_locale

if TYPE_CHECKING:
    from graph.auth.tokens import Token

commands = typer.Typer()
user_commands = typer.Typer(help="User accounts.", no_args_is_help=True)
kb_commands = typer.Typer(help="Knowledge bases and their members.", no_args_is_help=True)
token_commands = typer.Typer(help="Tokens for agents.", no_args_is_help=True)
for name, group in (("user", user_commands), ("kb", kb_commands), ("token", token_commands)):
    commands.add_typer(group, name=name)

kb_commands.command("locale")(configure_locale)

PasswordStdinOption = Annotated[bool, typer.Option("--password-stdin", help="Read the password from standard input.")]


@user_commands.command("add")
def add_user(
    email: str,
    admin: Annotated[bool, typer.Option("--admin", help="Allow the user to manage users and tokens.")] = False,
    name: Annotated[str | None, typer.Option(help='The full name, which "I" means in their notes.')] = None,
    password_stdin: PasswordStdinOption = False,
    as_json: JsonOption = False,
) -> None:
    """Create a user account."""
    from graph.auth import users

    password = _read_password(password_stdin)
    with open_connection() as conn:
        user = users.create_user(conn, email, password, name=name, admin=admin)
    print_result(as_json, {"id": user.id}, f"Added {user.email}.")


@user_commands.command("password")
def set_password(email: str, password_stdin: PasswordStdinOption = False, as_json: JsonOption = False) -> None:
    """Set a user's password, and end all their sessions."""
    from graph.auth import users

    password = _read_password(password_stdin)
    with open_connection() as conn:
        user = users.get_user_by_email(conn, email)
        users.set_password(conn, user.id, password)
    print_result(as_json, {"id": user.id}, f"Set the password of {user.email}.")


def _read_password(from_stdin: bool) -> str:
    if from_stdin:
        return sys.stdin.readline().rstrip("\r\n")
    return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))


@kb_commands.command("create")
def create_knowledge_base(
    name: str,
    owner: Annotated[str, typer.Option(metavar="EMAIL", help="The user who becomes its admin.")],
    sample: Annotated[bool, typer.Option("--sample", help="Load sample data about a fictional company group.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Create a knowledge base with the starter ontology."""
    from extract.sample import create_sample
    from graph.auth import users
    from graph.services import knowledge_bases

    create = create_sample if sample else knowledge_bases.create_knowledge_base
    with open_connection() as conn:
        knowledge_base = create(conn, name, users.get_user_by_email(conn, owner)).knowledge_base
    print_result(as_json, {"id": knowledge_base.id}, f"Created {knowledge_base.name}, with the id {knowledge_base.id}.")


@kb_commands.command("list")
def list_knowledge_bases(as_json: JsonOption = False) -> None:
    """List every knowledge base."""
    from graph.auth import knowledge_bases

    with open_connection() as conn:
        all_knowledge_bases = knowledge_bases.list_knowledge_bases(conn)
    values = [{"id": knowledge_base.id, "name": knowledge_base.name} for knowledge_base in all_knowledge_bases]
    lines = [f"{value['id']}  {value['name']}" for value in values]
    print_result(as_json, values, lines or "There are no knowledge bases. See `hitherto kb create`.")


@kb_commands.command("extractor")
def configure_extractor(
    kb: KbArgument,
    extractor: Annotated[Literal["local", "llm"] | None, typer.Argument(help="Omit it to show the setting.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Show or set the extractor. With llm, notes and documents are sent to HITHERTO_LLM_URL."""
    from graph.services import extractor_settings

    with open_as_operator(kb) as (conn, auth):
        if extractor:
            extractor_settings.set_llm_enabled(conn, auth, extractor == "llm")
        name = "llm" if extractor_settings.is_llm_enabled(conn, auth) else "local"
    print_result(as_json, {"extractor": name}, f"{auth.knowledge_base.name} uses the {name} extractor.")


@kb_commands.command("grant")
def grant_role(
    kb: KbArgument,
    email: str,
    role: Annotated[str, typer.Argument(help="viewer, editor or admin.")],
    as_json: JsonOption = False,
) -> None:
    """Grant a user a role in a knowledge base."""
    from graph.services import knowledge_bases

    with open_as_operator(kb) as (conn, auth):
        knowledge_bases.grant_role(conn, auth, email, role)
    print_result(as_json, {"id": auth.knowledge_base.id}, f"{email} is now {role} of {auth.knowledge_base.name}.")


@token_commands.command("create")
def create_token(
    email: str,
    name: Annotated[str, typer.Option(help="The agent's name, shown in Review and Activity.")],
    scope: Annotated[str, typer.Option(help="read, or write to allow proposals.")] = "read",
    kb: Annotated[list[str] | None, typer.Option(help="Restrict to this knowledge base. Repeatable.")] = None,
    expires_in: Annotated[float, typer.Option(metavar="DAYS", help="The token's lifetime.")] = 90,
    as_json: JsonOption = False,
) -> None:
    """Create a token and print its secret, which cannot be shown again."""
    from graph.auth import users
    from graph.services import tokens

    with open_connection() as conn:
        owner = users.get_user_by_email(conn, email)
        token = tokens.create_token(
            conn, owner, name, scope=scope, kb_references=kb or (), days=expires_in, as_operator=True
        )
    print_result(as_json, {"id": token.id, "token": token.secret}, token.secret)


@token_commands.command("list")
def list_tokens(as_json: JsonOption = False) -> None:
    """List the tokens of all users, without their secrets."""
    from graph.auth import tokens

    with open_connection() as conn:
        all_tokens = tokens.list_tokens(conn, None)
    lines = [
        f"{token.id}  {token.owner_email}  {token.name}  {token.scope}  {_format_token_status(token)}"
        for token in all_tokens
    ]
    print_result(as_json, [token.to_json() for token in all_tokens], lines or "There are no tokens.")


@token_commands.command("revoke")
def revoke_token(id: str, as_json: JsonOption = False) -> None:
    """Revoke a token. Its next call is rejected."""
    from graph.services import tokens

    with open_connection() as conn:
        token = tokens.revoke_token(conn, id, None)
    print_result(as_json, {"id": token.id}, f"Revoked {token.name}.")


@token_commands.command("quarantine")
def quarantine_token(
    id: str,
    undo: Annotated[bool, typer.Option("--undo", help="Release the token, and restore what it wrote.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Disable a token, hide its documents from agents, and withdraw its pending proposals."""
    from graph.auth import tokens
    from graph.services import quarantine

    with open_connection() as conn:
        token = tokens.get_manageable_token(conn, id, None)
        if undo:
            result = quarantine.release_token(conn, token, None)
            template = "Released {}. Documents restored: {}. Proposals restored: {}."
        else:
            result = quarantine.quarantine_token(conn, token, None)
            template = "Quarantined {}. Documents hidden: {}. Proposals withdrawn: {}."
    text = template.format(token.name, result.document_count, result.proposal_count)
    print_result(
        as_json, {"id": token.id, "documents": result.document_count, "proposals": result.proposal_count}, text
    )


def _format_token_status(token: Token) -> str:
    if token.quarantined_at:
        return "quarantined"
    if token.revoked_at:
        return "revoked"
    return f"expires {token.expires_at:%Y-%m-%d}"
