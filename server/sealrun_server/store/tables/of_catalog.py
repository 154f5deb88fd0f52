"""Tools, their revisions, and work on them."""

from sqlalchemy import BigInteger, Column, ForeignKey, Index, Integer, LargeBinary, Table, Text

from sealrun_server.store.tables.columns import Id, Json, flag, metadata, required, tool_reference

trust_documents = Table(
    "trust_documents",
    metadata,
    Column("version", Integer, primary_key=True, autoincrement=False),
    required("envelope", LargeBinary),
)

contents = Table(
    "contents",
    metadata,
    Column("digest", Id, primary_key=True),
    required("content", LargeBinary),
)

tools = Table(
    "tools",
    metadata,
    Column("id", Id, primary_key=True),
    required("mcp_name", Id, unique=True),
    required("owner_id", Id, ForeignKey("people.id")),
    required("latest", Integer),
    required("latest_digest", Id),
    Column("published", Integer),
    Column("published_digest", Id),
    Column("publication", LargeBinary),
    # The last revision that an admin published or accepted.
    Column("accepted", Integer),
    # A keyed digest that says the published content awaits no acceptance: see catalog/acceptance.py.
    Column("clearance", Text),
    # What a person last approved a run of, to show the next approver what has changed.
    Column("approved_digest", Id),
    required("stamp", BigInteger, default=0),
    flag("enabled"),
    flag("disabled_by_admin"),
    flag("ai_access"),
    flag("pinned"),
    flag("archived"),
    # Null follows the risk's default.
    Column("approval", Text),
    # Who confirms: "owner", "approvers" or a group's id. Null follows the risk's default.
    Column("confirmer", Text),
    required("created_at", BigInteger),
)

revisions = Table(
    "revisions",
    metadata,
    tool_reference(primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    required("digest", Id, ForeignKey("contents.digest")),
    # A keyed digest: the server signs only revisions that it saved itself.
    required("proof", Text),
    required("author_id", Id, ForeignKey("people.id")),
    # For a clone or a restored revision: everyone whose work it holds, which no admin had accepted.
    Column("copied_author_ids", Json),
    Column("notes", Text),
    # For an imported script or a synced tool: its origin, and a digest of each field as that gave it.
    Column("imported_from", Text),
    Column("imported_fields", LargeBinary),
    required("created_at", BigInteger),
)

publications = Table(
    "publications",
    metadata,
    tool_reference(primary_key=True),
    Column("stamp", BigInteger, primary_key=True, autoincrement=False),
    required("revision", Integer),
    required("publisher_id", Id, ForeignKey("people.id")),
    Column("notes", Text),
    required("created_at", BigInteger),
)

# The editions of the built-in library whose upgrades have been offered.
library_editions = Table(
    "library_editions",
    metadata,
    Column("edition", Id, primary_key=True),
    required("at", BigInteger),
)

# One person's unsaved work on a tool, which need not exist yet or be valid.
drafts = Table(
    "drafts",
    metadata,
    Column("person_id", Id, ForeignKey("people.id"), primary_key=True),
    Column("tool_id", Id, primary_key=True),
    # The revision that it started from; 0 for a new tool.
    required("base", Integer),
    required("definition", LargeBinary),
    required("updated_at", BigInteger),
)

# Changes that an AI suggests. The tool need not exist yet.
proposals = Table(
    "proposals",
    metadata,
    Column("id", Id, primary_key=True),
    required("tool_id", Id),
    # Whose assistant made it, or who owns the AI client that did.
    required("person_id", Id, ForeignKey("people.id")),
    Column("client_id", Id, ForeignKey("clients.id")),
    required("note", Text),
    # What a client sent, to recognize a resent call.
    Column("fingerprint", Id, index=True),
    required("status", Id),
    required("created_at", BigInteger),
    Column("reviewer_id", Id, ForeignKey("people.id")),
    Column("decided_at", BigInteger),
    Column("accepted", Json),
    # The definition that it was made from, and the fields to change.
    required("base", LargeBinary),
    required("proposed", LargeBinary),
    Index(None, "status", "id"),
)

assistant_turns = Table(
    "assistant_turns",
    metadata,
    Column("id", Id, primary_key=True),
    required("person_id", Id, ForeignKey("people.id")),
    # As a draft's, it may name no tool yet.
    required("tool_id", Id),
    required("request", Text),
    flag("guidance_only"),
    required("status", Text),
    required("deadline", BigInteger),
    required("reply", Text, default=""),
    # The reply and its changes as JSON, which the model is shown again in later turns.
    Column("answer", Text),
    Column("proposal_id", Id),
    Index(None, "person_id", "tool_id"),
)

# Why an admin accepts what the review of this exact content found.
risk_reasons = Table(
    "risk_reasons",
    metadata,
    Column("digest", Id, ForeignKey("contents.digest"), primary_key=True),
    required("reason", Text),
    required("admin_id", Id, ForeignKey("people.id")),
)
