"""What made each credential, which revisions an admin accepted, what each device trusts, and holds.

Also what retention, the health check, the audit filters and unsent notifications need.
"""

import json

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"

Id = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    _add_origins()
    _add_acceptance()
    _forget_approved_tests()
    _record_what_devices_trust()
    _add_restore_holds()
    _count_listed_runs()
    _count_own_usage()
    _add_limits_and_retention()
    _add_clock()
    _add_audit_mentions()
    _add_health_and_delivery()
    _list_unchecked_requests()


def _add_origins() -> None:
    """A row for every credential. Version 1 knew a maker only for some that an API token led to."""
    op.add_column(
        "people", sa.Column("made_suspended", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.add_column("people", sa.Column("sign_in_reset_at", sa.BigInteger()))
    op.add_column("people", sa.Column("made_revoked_at", sa.BigInteger()))
    op.add_column("runs", sa.Column("credential_id", Id))
    op.add_column("passwords", sa.Column("id", Id))
    op.execute("UPDATE passwords SET id = 'pwd_' || person_id")
    with op.batch_alter_table("passwords") as passwords:
        passwords.alter_column("id", existing_type=Id, nullable=False)
        passwords.create_unique_constraint(op.f("uq_passwords_id"), ["id"])
    op.create_table(
        "origins",
        sa.Column("id", Id, primary_key=True),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("person_id", Id, sa.ForeignKey("people.id"), index=True),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("made_by", Id, index=True),
        sa.Column("ends_by", sa.BigInteger()),
        sa.Column("suspended", sa.Boolean(), nullable=False),
        sa.Column("revoked_at", sa.BigInteger()),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
    )
    for rows in (
        """id, CASE audience WHEN 'sr_api_' THEN 'token' WHEN 'sr_web_' THEN 'session'
            WHEN 'sr_link_' THEN 'link' ELSE 'code' END,
        person_id, CASE audience WHEN 'sr_link_' THEN 'sign-in link' ELSE name END, parent_id, created_at
        FROM credentials WHERE client_id IS NULL""",
        """id, CASE WHEN id IN (SELECT client_id FROM oauth_grants) THEN 'grant' ELSE 'client' END,
        owner_id, name, NULL, created_at FROM clients""",
        # A client's token has no origin of its own: it is the client's.
        """own.id, 'connection', own.person_id, clients.name, COALESCE(parent.client_id, parent.id), clients.created_at
        FROM oauth_connections own JOIN clients ON clients.id = own.client_id
        LEFT JOIN credentials parent ON parent.id = own.parent_id""",
        """passwords.id, 'password', person_id, 'password', NULL, people.created_at
        FROM passwords JOIN people ON people.id = person_id""",
        "id, 'passkey', person_id, name, NULL, created_at FROM passkeys",
        "id, 'invite', NULL, 'invite', NULL, 0 FROM invites",
    ):
        op.execute(
            f"INSERT INTO origins (suspended, id, kind, person_id, name, made_by, created_at) SELECT false, {rows}"
        )
    op.execute(
        """UPDATE origins SET ends_by = (
            SELECT expires_at FROM credentials WHERE audience = 'sr_api_'
            AND credentials.id = CASE origins.kind WHEN 'token' THEN origins.id ELSE origins.made_by END
        ) WHERE kind IN ('token', 'link', 'session', 'code')"""
    )
    for table in ("credentials", "oauth_connections"):
        with op.batch_alter_table(table) as changed:
            changed.drop_index(f"ix_{table}_parent_id")
            changed.drop_constraint(f"fk_{table}_parent_id", type_="foreignkey")
            if table == "credentials":
                changed.drop_column("parent_id")


def _add_acceptance() -> None:
    """What an admin published counts as accepted. A starting server then clears what is harmless."""
    op.add_column("revisions", sa.Column("copied_author_ids", sa.JSON))
    op.add_column("tools", sa.Column("accepted", sa.Integer))
    op.add_column("tools", sa.Column("clearance", sa.Text))
    op.add_column(
        "tools", sa.Column("disabled_by_admin", sa.Boolean, nullable=False, server_default=sa.false())
    )
    # Who disabled a tool was not kept, so it may have been an admin.
    op.execute(
        "UPDATE tools SET disabled_by_admin = true WHERE archived OR (published IS NOT NULL AND NOT enabled)"
    )
    database, context = op.get_bind(), op.get_context()
    vault = context.config.attributes.get("vault") if context.config else None
    people = database.execute(sa.text("SELECT name, roles FROM people").columns(roles=sa.JSON))
    admins_now = {person.name for person in people if "admin" in person.roles}
    # The log tells who was an admin at the time, for those who are no longer.
    made_admin = ["server.initialised", "admin.recovered"]
    actions = [*made_admin, "person.added", "person.changed", "sso.access_changed"]
    history = sa.text(
        "SELECT at, action, details FROM audit_entries WHERE action IN :actions ORDER BY number"
    )
    changes: dict[str, list[tuple[int, bool]]] = {}
    for at, action, details in database.execute(
        history.bindparams(sa.bindparam("actions", actions, expanding=True))
    ):
        entry = json.loads(details)
        is_admin = action in made_admin or "admin" in entry.get("roles", ())
        changes.setdefault(entry.get("name") or entry["admin"], []).append((at, is_admin))
    published = """
        SELECT tools.id, published, published_digest, revision, name, publications.created_at AS at
        FROM publications JOIN tools ON tools.id = tool_id JOIN people ON people.id = publisher_id
        ORDER BY publications.stamp"""
    accept = sa.text("UPDATE tools SET accepted = :accepted, clearance = :clearance WHERE id = :id")
    for row in database.execute(sa.text(published)).all():
        until_then = [is_admin for at, is_admin in changes.get(row.name, []) if at <= row.at]
        if row.name in admins_now or any(until_then[-1:]):
            is_current = row.revision == row.published
            clearance = None
            if vault and is_current:
                purpose = "clearance-if-reading" if _rests_on_review(row.published_digest) else "clearance"
                clearance = vault.mac(purpose, row.published_digest)
            database.execute(accept, {"id": row.id, "accepted": row.revision, "clearance": clearance})


def _rests_on_review(digest: str) -> bool:
    """Whether it is a script that passed as read-only, with no reason from an admin. That review missed changes."""
    unjustified = sa.text(
        "SELECT content FROM contents WHERE digest = :digest AND digest NOT IN (SELECT digest FROM risk_reasons)"
    )
    content = op.get_bind().scalar(unjustified, {"digest": digest})
    revision = json.loads(bytes(content)) if content else {}
    return revision.get("risk") == "read_only" and revision["body"]["kind"] == "script"


def _forget_approved_tests() -> None:
    """Move each tool's "last approved" mark back to the last approval that was not a test's."""
    database = op.get_bind()
    approved = """
        SELECT tool_id, digest, max(decided_at) AS at
        FROM approvals JOIN runs ON runs.id = approvals.run_id JOIN executions ON executions.run_id = runs.id
        WHERE approved AND (lineage IS NULL OR CAST(lineage AS TEXT) NOT LIKE '%"is_test":%')
        GROUP BY tool_id, digest ORDER BY at"""
    last = {row.tool_id: row.digest for row in database.execute(sa.text(approved))}
    mark = sa.text("UPDATE tools SET approved_digest = :digest WHERE id = :id")
    for (tool_id,) in database.execute(
        sa.text("SELECT id FROM tools WHERE approved_digest IS NOT NULL")
    ).all():
        database.execute(mark, {"id": tool_id, "digest": last.get(tool_id)})


def _record_what_devices_trust() -> None:
    op.add_column("devices", sa.Column("trust_version", sa.Integer()))
    op.add_column("devices", sa.Column("trust_state", sa.Text()))
    op.add_column("devices", sa.Column("trust_compared", sa.Integer()))
    op.create_table(
        "lost_trust_documents",
        sa.Column("digest", Id, nullable=False),
        sa.Column("envelope", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("digest"),
    )


def _add_restore_holds() -> None:
    op.create_table(
        "restore_holds",
        sa.Column("id", sa.Integer, autoincrement=False, nullable=False),
        sa.Column("token_hash", sa.Text, nullable=False),
        sa.Column("outcome", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_restore_holds"),
    )
    op.create_table(
        "restore_memory",
        sa.Column("id", sa.Integer, autoincrement=False, nullable=False),
        sa.Column("packed", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_restore_memory"),
    )


def _count_listed_runs() -> None:
    """The overview used to add up the tools' usage, which counts a flow's steps too."""
    op.execute(
        """INSERT INTO usage (tool_id, day, finished, succeeded, calls, duration_ms, approvals, rejections)
        SELECT '(runs) ' || status, created_at / 86400000, count(*), 0, 0, 0, 0, 0
        FROM runs WHERE parent_id IS NULL AND status NOT IN ('awaiting_approval', 'queued', 'running') GROUP BY 1, 2"""
    )


def _count_own_usage() -> None:
    counters = ("calls", "finished", "succeeded", "duration_ms", "approvals", "rejections")
    op.create_table(
        "own_usage",
        sa.Column("person_id", Id, nullable=False),
        sa.Column("tool_id", Id, nullable=False),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in counters),
        sa.PrimaryKeyConstraint("person_id", "tool_id", name="pk_own_usage"),
    )
    ended = "FILTER (WHERE executions.status IN ('succeeded', 'failed', 'timed_out'))"
    # Deleting a tool ended its counts, so the runs of an earlier tool with the same id are left out.
    op.execute(
        f"""INSERT INTO own_usage (person_id, tool_id, {", ".join(counters)})
        SELECT person_id, tool_id, count(DISTINCT runs.id), count(*) {ended},
            count(*) FILTER (WHERE executions.status = 'succeeded'), COALESCE(sum(duration_ms) {ended}, 0),
            count(DISTINCT runs.id) FILTER (WHERE approved), count(DISTINCT runs.id) FILTER (WHERE NOT approved)
        FROM runs JOIN executions ON executions.run_id = runs.id LEFT JOIN approvals ON approvals.run_id = runs.id
            JOIN tools ON tools.id = executions.tool_id AND tools.created_at <= runs.created_at
        WHERE NOT is_test GROUP BY person_id, tool_id"""
    )


def _add_limits_and_retention() -> None:
    op.add_column("runs", sa.Column("arguments_removed_at", sa.BigInteger))
    op.add_column("runs", sa.Column("effect", Id))
    op.add_column("runs", sa.Column("asked_stamp", sa.BigInteger))
    op.add_column("runs", sa.Column("ended_stamp", sa.BigInteger))
    # Retention finds the output of a flow's steps by the flow's own, which one that was cut off did not have.
    op.execute(
        sa.text(
            """UPDATE executions SET stdout = :empty, stderr = :empty WHERE stdout IS NULL AND deadline IS NULL
            AND run_id IN (SELECT run_id FROM flow_steps WHERE output IS NOT NULL)"""
        ).bindparams(sa.bindparam("empty", b"", sa.LargeBinary))
    )
    for name, table, columns, where in (
        ("with_arguments", "runs", ["id"], "arguments_removed_at IS NULL"),
        ("unfinished", "runs", ["person_id", "status", "tool"], "finished_at IS NULL"),
        ("effect", "runs", ["effect", "asked_stamp"], "effect IS NOT NULL"),
        ("asked", "runs", ["fingerprint", "asked_stamp"], "asked_stamp IS NOT NULL"),
        ("ended", "runs", ["requester", "ended_stamp"], "ended_stamp IS NOT NULL"),
        ("child_id", "flow_steps", ["child_id"], "child_id IS NOT NULL"),
    ):
        only = sa.text(where)
        op.create_index(f"ix_{table}_{name}", table, columns, sqlite_where=only, postgresql_where=only)
    op.create_table(
        "spent_requests",
        sa.Column("requester", Id, nullable=False),
        sa.Column("request_id", Id, nullable=False),
        sa.Column("run_id", Id, nullable=False),
        sa.PrimaryKeyConstraint("requester", "request_id", name="pk_spent_requests"),
    )


def _add_clock() -> None:
    """It starts from the last audit entry, as the clock may be wrong right now."""
    clock = op.create_table(
        "clock",
        sa.Column("id", sa.Integer, autoincrement=False, nullable=False),
        sa.Column("reading", sa.BigInteger, nullable=False),
        sa.Column("settled", sa.BigInteger, nullable=False),
        sa.Column("alive_at", sa.BigInteger, nullable=False),
        sa.Column("witnessed", sa.BigInteger, nullable=False),
        sa.Column("offsets", sa.JSON(none_as_null=True), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_clock"),
    )
    if at := op.get_bind().scalar(sa.text("SELECT at FROM audit_entries ORDER BY number DESC LIMIT 1")):
        times = dict.fromkeys(("reading", "settled", "alive_at"), at)
        op.bulk_insert(clock, [{"id": 1, **times, "witnessed": 0, "offsets": [[0, at]]}])
        # Witnessed time begins at 0, so what came before is below that.
        op.execute(
            f"""UPDATE runs SET asked_stamp = (created_at - {at}) * 1000, ended_stamp = (finished_at - {at}) * 1000
            WHERE parent_id IS NULL AND created_at <= {at} AND (risk != 'read_only' OR finished_at IS NULL)"""
        )
    op.add_column("devices", sa.Column("lost_at", sa.BigInteger))


def _add_health_and_delivery() -> None:
    astray = sa.text("trust_state IN ('ahead', 'diverged')")
    op.create_index(
        "ix_devices_astray", "devices", ["trust_state"], sqlite_where=astray, postgresql_where=astray
    )
    op.create_table(
        "health_probes",
        sa.Column("id", sa.Integer, autoincrement=False, nullable=False),
        sa.Column("filler", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_health_probes"),
    )
    op.create_table(
        "undelivered",
        sa.Column("run_id", Id, sa.ForeignKey("runs.id", ondelete="CASCADE"), nullable=False),
        sa.Column("destination", Id, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("due_at", sa.BigInteger, nullable=False),
        sa.Column("sender", sa.Text),
        sa.PrimaryKeyConstraint("run_id", "destination", name="pk_undelivered"),
    )


def _list_unchecked_requests() -> None:
    """Only a connector's tool has secret fields, and a flow that calls one. A starting server hides them."""
    op.create_table(
        "unchecked_requests",
        sa.Column("number", sa.BigInteger, autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("number", name="pk_unchecked_requests"),
    )
    op.execute(
        """INSERT INTO unchecked_requests SELECT number FROM audit_entries
        WHERE action = 'run.requested' AND (tool LIKE 'http.%' OR tool LIKE 'mcp.%' OR tool LIKE 'flow.%')"""
    )


def _add_audit_mentions() -> None:
    op.create_table(
        "audit_mentions",
        sa.Column("field", Id, nullable=False),
        sa.Column("name", Id, nullable=False),
        sa.Column("number", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("field", "name", "number", name="pk_audit_mentions"),
        sqlite_with_rowid=False,
    )
    _mention_subjects()
    is_sqlite = op.get_bind().dialect.name == "sqlite"
    called_on = "json_extract(lineage, '$.device_name')" if is_sqlite else "lineage ->> 'device_name'"
    of_run = {
        "person": "runs.person_name",
        "client": "runs.client_name",
        "tool": "tool_id",
        "device": f"COALESCE(devices.name, {called_on})",
    }
    for field, name in of_run.items():
        op.execute(
            f"""INSERT INTO audit_mentions SELECT DISTINCT '{field}', {name}, entry.number
            FROM audit_entries entry JOIN runs ON runs.id = entry.run_id
            JOIN executions ON executions.run_id = runs.id LEFT JOIN devices ON devices.id = device_id
            WHERE {name} != COALESCE(entry.{field}, '') AND ((action = 'run.requested' AND is_fleet)
                OR entry.tool LIKE 'flow.%' OR action IN (
                'approval.granted', 'approval.rejected', 'passkey.used', 'rule.added', 'rule.revoked',
                'run.cancel_requested', 'run.rollout_stopped'))"""
        )


def _mention_subjects() -> None:
    subjects = {
        "admin.%": {"name": "person"},
        "client.%": {"name": "client", "owner": "person"},
        "device.owner": {"owner": "person"},
        "group.%": {"added": "person", "removed": "person"},
        "person.%": {"name": "person"},
        "sso.%": {"name": "person"},
        "token.%": {"holder": "person"},
    }
    database = op.get_bind()
    # Groups' members and devices' owners were recorded as they were typed.
    people = {name.casefold(): name for (name,) in database.execute(sa.text("SELECT name FROM people"))}
    entries = sa.text("SELECT number, person, client, details FROM audit_entries WHERE action LIKE :action")
    found = set()
    for action, fields in subjects.items():
        for entry in database.execute(entries, {"action": action}).mappings():
            details = json.loads(entry["details"])
            for key, field in fields.items():
                value = details.get(key) or []
                for typed in [value] if isinstance(value, str) else value:
                    name = people.get(typed.strip().casefold(), typed) if field == "person" else typed
                    if name != entry[field]:
                        found.add((field, name, entry["number"]))
    if found:
        database.execute(
            sa.text("INSERT INTO audit_mentions VALUES (:field, :name, :number)"),
            [{"field": field, "name": name, "number": number} for field, name, number in found],
        )
