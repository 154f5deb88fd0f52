"""People, AI clients and their credentials."""

from sqlalchemy import BigInteger, Column, ForeignKey, Integer, LargeBinary, Table, Text

from sealrun_server.store.tables.columns import Id, Json, flag, metadata, required, tool_reference

people = Table(
    "people",
    metadata,
    Column("id", Id, primary_key=True),
    required("name", Text),
    required("name_key", Id, unique=True),
    required("roles", Json),
    flag("disabled"),
    # With single sign-on, when access ends unless the provider confirms them again. Null for a local person.
    Column("confirmed_until", BigInteger, index=True),
    # A keyed digest of the id, name, roles, that flag and that time.
    required("proof", Text),
    required("created_at", BigInteger),
    # The sign-on provider no longer confirms them as an admin, and nobody has decided about what they made.
    flag("made_suspended"),
    # When their sign-in was last reset, and what they made for others last revoked. A restore repeats both.
    Column("sign_in_reset_at", BigInteger),
    Column("made_revoked_at", BigInteger),
)

groups = Table(
    "groups",
    metadata,
    Column("id", Id, primary_key=True),
    required("name", Text),
    required("name_key", Id, unique=True),
    required("scope", Json),
)

group_members = Table(
    "group_members",
    metadata,
    Column("group_id", Id, ForeignKey("groups.id", ondelete="CASCADE"), primary_key=True),
    Column("person_id", Id, ForeignKey("people.id"), primary_key=True, index=True),
)

# At most one row: the choices that apply to the whole organization.
organization = Table(
    "organization",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    required("choices", Json),
)

# One row from a restore until `sealrun resume`: see access/hold.py.
restore_holds = Table(
    "restore_holds",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    # Of the one token that works meanwhile.
    required("token_hash", Text),
    required("outcome", Json),
)

# At most one row: see operations/installation/memory.py.
restore_memory = Table(
    "restore_memory",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    required("packed", LargeBinary),
)

clients = Table(
    "clients",
    metadata,
    Column("id", Id, primary_key=True),
    required("name", Text),
    # Null once revoked, which frees the name.
    Column("name_key", Id, unique=True),
    required("owner_id", Id, ForeignKey("people.id")),
    required("scope", Json),
    flag("asks_always"),
    flag("may_propose"),
    Column("untrusted_read_at", BigInteger),
    required("created_at", BigInteger),
    required("expires_at", BigInteger),
    Column("revoked_at", BigInteger),
)

client_policies = Table(
    "client_policies",
    metadata,
    Column("client_id", Id, ForeignKey("clients.id"), primary_key=True),
    tool_reference(primary_key=True),
    required("policy", Text),
)

# When a client last asked to change each device, for its hourly budget.
client_changes = Table(
    "client_changes",
    metadata,
    Column("client_id", Id, ForeignKey("clients.id"), primary_key=True),
    Column("device_id", Id, ForeignKey("devices.id"), primary_key=True),
    required("at", BigInteger),
)

passwords = Table(
    "passwords",
    metadata,
    Column("person_id", Id, ForeignKey("people.id"), primary_key=True),
    required("sealed_hash", LargeBinary),
    # New with each password.
    required("id", Id, unique=True),
)

passkeys = Table(
    "passkeys",
    metadata,
    Column("id", Id, primary_key=True),
    required("person_id", Id, ForeignKey("people.id"), index=True),
    required("name", Text),
    required("credential_id", Id, unique=True),
    required("public_key", LargeBinary),
    required("sign_count", BigInteger),
    # A keyed digest of the person, the credential's id and its key.
    required("proof", Text),
    required("created_at", BigInteger),
    Column("used_at", BigInteger),
)

# Passkey challenges that have not been answered.
challenges = Table(
    "challenges",
    metadata,
    Column("nonce", Id, primary_key=True),
    required("expires_at", BigInteger, index=True),
)

# Attempts to sign in, and the addresses where each person has done so.
throttles = Table(
    "throttles",
    metadata,
    Column("key", Id, primary_key=True),
    required("attempts", Integer),
    required("expires_at", BigInteger, index=True),
)

credentials = Table(
    "credentials",
    metadata,
    Column("id", Id, primary_key=True),
    required("token_hash", Id, unique=True),
    required("person_id", Id, ForeignKey("people.id")),
    Column("client_id", Id, ForeignKey("clients.id")),
    required("name", Text),
    required("audience", Text),
    # A keyed digest of the token's hash, whom it stands for, and until when.
    required("proof", Text),
    required("created_at", BigInteger),
    Column("expires_at", BigInteger),
)

# One for each credential of any kind, under its id: see access/origins.py.
origins = Table(
    "origins",
    metadata,
    Column("id", Id, primary_key=True),
    required("kind", Text),
    # Whom it stands for. Null for an invite.
    Column("person_id", Id, ForeignKey("people.id"), index=True),
    required("name", Text),
    Column("made_by", Id, index=True),
    # No token, link or session that it makes may last longer.
    Column("ends_by", BigInteger),
    flag("suspended"),
    # Set where what it led to was ended with it, unlike at a logout.
    Column("revoked_at", BigInteger),
    required("created_at", BigInteger),
)
