"""Descriptions of audit log entries, in words."""

from graph.auth.audit_log import AuditEntry

ACTION_TEXTS = {
    "base.configure": "Changed the settings",
    "base.create": "Created the knowledge base",
    "check": "Checked the ledger's consistency",
    "conflict.keep": "Kept both facts of a conflict",
    "document.add": "Added documents",
    "document.approve": "Approved a document change",
    "document.decline": "Declined a document change",
    "document.delete": "Deleted a document",
    "document.erase": "Erased a document",
    "document.extract": "Extracted facts from a document",
    "connector.add": "Added a connector",
    "connector.run": "Started a connector",
    "connector.approve": "Approved a connector's held result",
    "connector.credential": "Replaced a connector's credential",
    "connector.remove": "Removed a connector",
    "document.remove": "Removed a document",
    "document.restore": "Restored a document",
    "entity.edit": "Edited an entity",
    "entity.erase": "Erased an entity",
    "entity.keep_apart": "Marked two entities as distinct",
    "entity.merge": "Merged entities",
    "entity.split": "Split off a namesake",
    "entity.unmerge": "Unmerged entities",
    "evidence.keep": "Kept a fact whose source changed",
    "evidence.withdraw": "Withdrew outdated evidence",
    "export": "Exported the graph",
    "fact.assert": "Added a fact",
    "fact.correct": "Corrected a fact",
    "fact.end": "Ended a fact",
    "fact.retract": "Retracted a fact",
    "import": "Imported a fact file",
    "index.rebuild": "Rebuilt the search index",
    "member.sync": "Had their role updated from their single sign-on groups",
    "oauth.code_reuse": "Lost an OAuth grant, because its authorization code was used twice",
    "oauth.grant": "Authorized an OAuth client",
    "oauth.refresh": "Requested new OAuth tokens",
    "oauth.refresh_reuse": "Lost an OAuth grant, because a refresh token was used twice",
    "oauth.revoke": "Revoked an OAuth grant from its client",
    "ontology.accept": "Accepted a predicate",
    "ontology.import": "Imported an ontology",
    "ontology.remove": "Removed a class or predicate",
    "ontology.save": "Saved a class or predicate",
    "ontology.upgrade": "Upgraded the ontology",
    "policy.confirm": "Confirmed proposals under an approval policy",
    "policy.create": "Created an approval policy",
    "policy.defer": "Left proposals for review under an approval policy",
    "policy.disable": "Turned off an approval policy",
    "policy.undo": "Undid an approval policy",
    "review.add": "Added a missed fact in Review",
    "review.confirm": "Confirmed proposals",
    "review.correct_name": "Corrected a name in proposals",
    "review.decide": "Decided proposals",
    "review.edit": "Edited a proposal",
    "review.ignore_name": "Marked a name as not an entity",
    "review.reject": "Rejected proposals",
    "review.reopen": "Undid a review decision",
    "review.reset_pattern": "Removed a learned edit",
    "review.unignore_name": "Allowed an ignored name again",
    "rule.remove": "Removed a rule",
    "rule.resume": "Resumed a rule",
    "rule.save": "Saved a rule",
    "token.quarantine": "Changed a token's quarantine",
    "undo": "Undid a change",
    "webhook.add": "Added a webhook",
    "webhook.disable": "Disabled a webhook",
    "webhook.enable": "Enabled a webhook",
    "webhook.remove": "Removed a webhook",
}


def describe_entry(entry: AuditEntry) -> str | None:
    """Return what `entry` did, or None if its action is best shown by name, as a tool call is."""
    detail = entry.detail or {}
    role, previous_role = detail.get("role"), detail.get("previous_role")
    member = entry.member_text or "someone"  # release 0.1 did not record the invitee
    match entry.action:
        case "member.invite":
            return f"Invited {member} as {role}"
        case "member.join":
            return f"Accepted an invitation, and joined as {role}"
        case "member.grant" | "member.remove" if role is None:  # release 0.1 recorded a removal as member.grant
            return f"Removed {member}"
        case "member.grant" if previous_role:
            return f"Changed the role of {member} from {previous_role} to {role}"
        case "member.grant":
            return f"Added {member} as {role}" if "previous_role" in detail else f"Gave {member} the role {role}"
    return ACTION_TEXTS.get(entry.action)
