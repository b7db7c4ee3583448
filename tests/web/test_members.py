"""Memberships, invitations, password links, and their entries on the Activity page."""

import pytest

from graph.auth import audit_log, knowledge_bases, one_time_links, users
from graph.errors import InvalidInputError, InvalidStateError, NotFoundError
from graph.services.knowledge_bases import create_knowledge_base, grant_role
from tests.conftest import make_unique_name
from tests.support.ledger_client import PASSWORD


def test_activity_names_member_and_change(web_client, conn, auth, user_factory):
    user, invitee_email = user_factory(), f"{make_unique_name('new')}@example.org"
    for email, role in ((invitee_email, "viewer"), (user.email, "viewer"), (user.email, "editor")):
        web_client.submit_form("members", email=email, role=role)
    web_client.submit_form("members/remove", email=user.email)
    assert audit_log.list_recent_entries(conn, auth)[0].action == "member.remove"
    audit_log.record_action(conn, auth, "member.grant", detail={"person": str(user.id), "role": None})  # as in 0.1
    text, member = web_client.get_page_text("activity"), f"{user.name} ({user.email})"
    assert f"Invited {invitee_email} as viewer" in text
    assert f"Added {member} as viewer" in text
    assert f"Changed the role of {member} from viewer to editor" in text
    assert text.count(f"Removed {member}") == 2


@pytest.mark.parametrize("redeemed_index", [0, 1])
def test_either_invitation_joins_both_knowledge_bases(conn, ledger_factory, redeemed_index):
    email, first, second = f"{make_unique_name('new')}@example.org", ledger_factory().auth, ledger_factory().auth
    replaced_secret = grant_role(conn, first, email, "admin")
    secrets = [grant_role(conn, first, email, "viewer"), grant_role(conn, second, email, "editor")]
    with pytest.raises(NotFoundError):
        one_time_links.get_link(conn, replaced_secret)
    user = one_time_links.redeem_link(conn, secrets[redeemed_index], PASSWORD)
    roles = {membership.kb: membership.role for membership in knowledge_bases.list_memberships(conn, user)}
    assert roles == {first.kb: "viewer", second.kb: "editor"}
    with pytest.raises(NotFoundError, match="you have accepted this one too"):
        one_time_links.redeem_link(conn, secrets[1 - redeemed_index], "another password")


def test_last_active_admin_of_knowledge_base_cannot_be_deactivated_or_demoted(conn, owner, user_factory):
    first, second = user_factory(), user_factory()
    auth = create_knowledge_base(conn, "Private", first)
    with pytest.raises(InvalidStateError, match=f"last active admin of .* {auth.knowledge_base.id}"):
        users.set_user_status(conn, owner, first, admin=False, active=False)
    assert users.get_user_by_email(conn, first.email).active
    grant_role(conn, auth, second.email, "admin")
    users.set_user_status(conn, owner, second, admin=False, active=False)
    with pytest.raises(InvalidStateError, match="last active admin"):
        users.set_user_status(conn, owner, first, admin=False, active=False)
    for role in ("editor", None):
        with pytest.raises(InvalidStateError, match="needs an admin"):
            knowledge_bases.set_member_role(conn, auth, first, role)


def test_changing_password_invalidates_password_link(conn, owner, user_factory):
    user = user_factory()
    secret = one_time_links.issue_password_reset_link(conn, owner, user)
    users.set_password(conn, user.id, "a newer password")
    with pytest.raises(NotFoundError):
        one_time_links.redeem_link(conn, secret, "yet another password")


def test_two_users_can_use_one_name_and_operator_gets_both_ids(conn, user_factory, create_web_client):
    name, first, second = make_unique_name("Notes"), user_factory(), user_factory()
    first_auth, second_auth = create_knowledge_base(conn, name, first), create_knowledge_base(conn, name, second)
    ids = [str(auth.knowledge_base.id) for auth in (first_auth, second_auth)]
    with pytest.raises(InvalidInputError, match=f"{ids[0]} .*{first.email}\n{ids[1]} .*{second.email}"):
        knowledge_bases.open_as_operator(conn, name)
    assert knowledge_bases.open_as_operator(conn, ids[1]).kb == second_auth.kb
    with pytest.raises(InvalidStateError, match="among yours"):
        create_knowledge_base(conn, name.upper(), first)
    grant_role(conn, second_auth, first.email, "viewer")
    knowledge_bases.update_knowledge_base(conn, first_auth, name=name, own_name="Acme")
    assert all(kb_id in create_web_client(first).get_page_text("/bases") for kb_id in ids)
