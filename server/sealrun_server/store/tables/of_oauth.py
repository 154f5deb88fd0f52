"""OAuth apps, the AI clients that consent made, and their connections."""

from sqlalchemy import BigInteger, Column, ForeignKey, Table, Text

from sealrun_server.store.tables.columns import Id, Json, flag, metadata, required

oauth_apps = Table(
    "oauth_apps",
    metadata,
    Column("id", Id, primary_key=True),
    required("name", Text),
    # Set for an app that an admin registered.
    Column("name_key", Id, unique=True),
    required("redirect_uris", Json),
    Column("secret_hash", Text),
    # A keyed digest of all the above.
    required("proof", Text),
    flag("authorized"),
    Column("expires_at", BigInteger, index=True),
)

oauth_grants = Table(
    "oauth_grants",
    metadata,
    Column("client_id", Id, ForeignKey("clients.id"), primary_key=True),
    # What makes two authorizations those of the same app.
    required("app_key", Text),
    required("destination", Text),
)

# One for each consent: its code, and later its current refresh token.
oauth_connections = Table(
    "oauth_connections",
    metadata,
    Column("id", Id, primary_key=True),
    required("person_id", Id, ForeignKey("people.id")),
    required("client_id", Id, ForeignKey("clients.id"), index=True),
    required("app_id", Text),
    required("redirect_uri", Text),
    Column("challenge", Text),
    required("token_hash", Text),
    # What made it. `origins` has that too; here it is part of the proof.
    Column("parent_id", Id),
    # Of its code or refresh token.
    required("expires_at", BigInteger, index=True),
    # As chosen at its own consent, since a later one may extend the grant. Null for a pasted token.
    Column("ends_at", BigInteger),
    # A keyed digest of all the above, and of the server's URL.
    required("proof", Text),
)
