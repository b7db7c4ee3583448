"""Granting and removing memberships."""

from dataclasses import replace

import pytest

from graph.auth import one_time_links
from graph.auth.knowledge_bases import list_members
from graph.errors import NotFoundError
from graph.services.knowledge_bases import grant_role, remove_member


def test_grant_role_and_remove_member_change_the_membership(conn, auth, user_factory):
    user = user_factory()
    assert grant_role(conn, auth, user.email, "editor") is None
    assert (user, "editor") in list_members(conn, auth)
    assert remove_member(conn, auth, user.email) == user
    assert list_members(conn, auth) == [(auth.user, "admin")]


def test_grant_role_invites_an_unknown_email_only_for_a_server_admin(conn, auth, user_factory):
    email = f"invited-{auth.kb}@example.org"
    for user in (None, user_factory()):
        with pytest.raises(NotFoundError):
            grant_role(conn, replace(auth, user=user), email, "editor")
    link = one_time_links.get_link(conn, grant_role(conn, auth, email, "editor"))
    assert (link.email, link.kb, link.role) == (email, auth.kb, "editor")
    one_time_links.cancel_links(conn, auth.user, email)
