"""Creating and revoking tokens."""

import pytest

from graph.auth.tokens import authenticate_token
from graph.errors import AuthenticationError, NotFoundError
from graph.services.tokens import create_token, revoke_token


def test_only_an_operator_can_restrict_a_token_to_a_knowledge_base_without_membership(conn, auth, user_factory):
    user, knowledge_base = user_factory(), auth.knowledge_base
    with pytest.raises(NotFoundError):
        create_token(conn, user, "Agent", kb_references=[str(knowledge_base.id)])
    issued_token = create_token(conn, user, "Agent", kb_references=[knowledge_base.name], as_operator=True)
    assert issued_token.knowledge_bases == [knowledge_base]


def test_revoke_token_rejects_another_user(conn, user_factory):
    user = user_factory()
    issued_token = create_token(conn, user, "Agent")
    with pytest.raises(NotFoundError):
        revoke_token(conn, str(issued_token.id), user_factory())
    assert authenticate_token(conn, issued_token.secret, None, "test").user == user
    revoke_token(conn, str(issued_token.id), user)
    with pytest.raises(AuthenticationError, match="revoked"):
        authenticate_token(conn, issued_token.secret, None, "test")
