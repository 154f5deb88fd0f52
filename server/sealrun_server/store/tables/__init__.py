"""The schema. Times are milliseconds since 1970. A change here needs a migration."""

from sealrun_server.store.tables.columns import metadata
from sealrun_server.store.tables.of_access import (
    challenges,
    client_changes,
    client_policies,
    clients,
    credentials,
    group_members,
    groups,
    organization,
    origins,
    passkeys,
    passwords,
    people,
    throttles,
)
from sealrun_server.store.tables.of_audit import audit_entries
from sealrun_server.store.tables.of_catalog import (
    assistant_turns,
    contents,
    drafts,
    library_editions,
    proposals,
    publications,
    revisions,
    risk_reasons,
    tools,
    trust_documents,
)
from sealrun_server.store.tables.of_connectors import connectors, token_providers
from sealrun_server.store.tables.of_devices import device_tags, devices, invites, lost_trust_documents
from sealrun_server.store.tables.of_oauth import oauth_apps, oauth_connections, oauth_grants
from sealrun_server.store.tables.of_runs import (
    USAGE_COUNTERS,
    allow_rules,
    announcements,
    approvals,
    executions,
    flow_steps,
    runs,
    usage,
)
from sealrun_server.store.tables.of_secrets import secret_bindings, stored_secrets
from sealrun_server.store.tables.of_sso import sso_accounts

__all__ = [
    "USAGE_COUNTERS",
    "allow_rules",
    "announcements",
    "approvals",
    "assistant_turns",
    "audit_entries",
    "challenges",
    "client_changes",
    "client_policies",
    "clients",
    "connectors",
    "contents",
    "credentials",
    "device_tags",
    "devices",
    "drafts",
    "executions",
    "flow_steps",
    "group_members",
    "groups",
    "invites",
    "library_editions",
    "lost_trust_documents",
    "metadata",
    "oauth_apps",
    "oauth_connections",
    "oauth_grants",
    "organization",
    "origins",
    "passkeys",
    "passwords",
    "people",
    "proposals",
    "publications",
    "revisions",
    "risk_reasons",
    "runs",
    "secret_bindings",
    "sso_accounts",
    "stored_secrets",
    "throttles",
    "token_providers",
    "tools",
    "trust_documents",
    "usage",
]
