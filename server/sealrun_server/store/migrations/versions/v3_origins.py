"""What made each credential."""

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"

Id = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    """A row for every credential. Version 1 knew a maker only for some that an API token led to."""
    op.add_column(
        "people", sa.Column("made_suspended", sa.Boolean(), nullable=False, server_default=sa.false())
    )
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
        sa.Column("suspended", sa.Boolean(), nullable=False),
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
    for table in ("credentials", "oauth_connections"):
        with op.batch_alter_table(table) as changed:
            changed.drop_index(f"ix_{table}_parent_id")
            changed.drop_constraint(f"fk_{table}_parent_id", type_="foreignkey")
            if table == "credentials":
                changed.drop_column("parent_id")
