from tests.support.servers import run_cli, run_cli_json


def test_token_commands_create_quarantine_and_revoke(auth, dsn):
    options = ("--name", "Scribe", "--kb", auth.knowledge_base.name)
    token_id = run_cli_json("token", "create", auth.user.email, *options, database_url=dsn)["id"]
    result = run_cli_json("token", "quarantine", token_id, database_url=dsn)
    assert result == {"id": token_id, "documents": 0, "proposals": 0}
    assert run_cli("token", "revoke", token_id, database_url=dsn).stdout == "Revoked Scribe.\n"
