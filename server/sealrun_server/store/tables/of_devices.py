"""Devices and their invites."""

from sqlalchemy import BigInteger, Column, ForeignKey, Integer, LargeBinary, Table, Text

from sealrun_server.store.tables.columns import Id, Json, flag, metadata, partial_index, required

invites = Table(
    "invites",
    metadata,
    Column("id", Id, primary_key=True),
    required("secret_hash", Id, unique=True),
    required("uses_left", Integer),
    required("expires_at", BigInteger),
    required("tags", Json),
    Column("owner_id", Id, ForeignKey("people.id")),
    # Whether a device may name its own owner as it enrols.
    flag("any_owner"),
    Column("replaces_id", Id, ForeignKey("devices.id")),
)

devices = Table(
    "devices",
    metadata,
    Column("id", Id, primary_key=True),
    required("name", Text),
    # Null once an admin has given the name to another device.
    Column("name_key", Id, unique=True),
    required("platform", Text, index=True),
    required("public_key", LargeBinary, unique=True),
    # A keyed digest of its id, name and key.
    required("proof", Text),
    Column("owner_id", Id, ForeignKey("people.id"), index=True),
    required("facts", Json),
    # The facts that people search by, folded.
    required("search_text", Text),
    # The device's current link; null while it is offline.
    Column("link", Id),
    # When that link began, or when the last one ended.
    Column("link_changed_at", BigInteger),
    # Where the last link went down with its server: the last sign of life before that.
    Column("lost_at", BigInteger),
    # The serial that it first reported, and its latest device agent processes, to notice a copy.
    Column("serial", Id, index=True),
    required("instances", Json, default=[]),
    flag("cloned"),
    # An earlier device with the same serial, until an admin says whether this one replaces it.
    Column("resembles_id", Id),
    # The version of the trust document that it has accepted, and how that stood against which of the server's.
    Column("trust_version", Integer),
    Column("trust_state", Text),
    Column("trust_compared", Integer),
    required("enrolled_at", BigInteger),
    Column("revoked_at", BigInteger),
    partial_index("ix_devices_astray", "trust_state", where="trust_state IN ('ahead', 'diverged')"),
)

# Trust documents that a restore lost, and that devices have shown since.
lost_trust_documents = Table(
    "lost_trust_documents",
    metadata,
    Column("digest", Id, primary_key=True),
    required("envelope", LargeBinary),
)

device_tags = Table(
    "device_tags",
    metadata,
    Column("device_id", Id, ForeignKey("devices.id"), primary_key=True),
    Column("tag", Id, primary_key=True, index=True),
)
