"""Who is calling, whatever the credential, and what they may do."""

from dataclasses import KW_ONLY, dataclass
from enum import StrEnum

from sealrun_server.access.scope import EVERYTHING, Scope
from sealrun_server.audit.log import Actor


class PersonRole(StrEnum):
    ADMIN = "admin"
    BUILDER = "builder"
    APPROVER = "approver"
    OPERATOR = "operator"
    MEMBER = "member"


class Permission(StrEnum):
    """The value completes "You may not …"."""

    USE_TOOLS = "find and run tools"
    # For any person. Such an operation narrows itself to what is theirs to see or answer.
    VIEW = "use the API"
    BUILD = "write, test and publish tools"
    PROPOSE = "propose tools"
    ADMINISTER = "do this without the admin role"


@dataclass(frozen=True)
class Principal:
    person_id: str
    person_name: str
    roles: frozenset[str]
    _: KW_ONLY
    credential_id: str | None = None
    # The rest is set when an AI client is calling on that person's behalf.
    client_id: str | None = None
    client_name: str | None = None
    client_scope: Scope = EVERYTHING
    asks_always: bool = False
    # A person at the console, rather than a program with their token.
    in_console: bool = False
    # Their passkey confirmed this very request.
    touched_passkey: bool = False
    may_propose: bool = False

    @property
    def is_client(self) -> bool:
        return self.client_id is not None

    @property
    def id(self) -> str:
        return self.client_id or self.person_id

    def holds(self, role: PersonRole) -> bool:
        """An admin holds every role. A client's owner may hold one, but the client does not."""
        return not self.is_client and (role in self.roles or PersonRole.ADMIN in self.roles)

    def may(self, permission: Permission) -> bool:
        match permission:
            case Permission.USE_TOOLS:
                return True
            case Permission.VIEW:
                return not self.is_client
            case Permission.BUILD:
                return self.holds(PersonRole.BUILDER)
            case Permission.PROPOSE:
                return self.may_propose
            case Permission.ADMINISTER:
                return self.holds(PersonRole.ADMIN)


def caller_label(caller: Actor) -> str:
    if caller.client_name:
        return f"{caller.client_name} (AI client of {caller.person_name})"
    return caller.person_name
