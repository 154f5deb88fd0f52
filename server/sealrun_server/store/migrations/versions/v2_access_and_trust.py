"""What made each credential, which revisions an admin accepted, and what each device trusts."""

revision = "2"
down_revision = "1"


def upgrade() -> None:
    pass
