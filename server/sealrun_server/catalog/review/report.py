"""What reading a script found."""

from dataclasses import dataclass, field
from typing import Literal

from sealrun_shared.tool import Risk, Role

Kind = Literal["command", "write", "delete", "service", "registry", "system", "network", "evaluation"]


@dataclass(frozen=True)
class Touch:
    kind: Kind
    what: str
    line: int


@dataclass(frozen=True)
class Review:
    # Faults that only an edit can mend.
    blockers: list[str] = field(default_factory=list)
    # These stop publication until the risk is raised or an admin records a reason.
    concerns: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    touches: list[Touch] = field(default_factory=list)
    changes: bool = False
    # Ordinary in a script that reads, but where an author could hide more. It completes "because …".
    needs_trust: str | None = None
    suggested_risk: Risk = Risk.READ_ONLY
    suggested_role: Role = Role.USER
    # The first few lines that lead to each suggestion.
    risk_evidence: list[str] = field(default_factory=list)
    role_evidence: list[str] = field(default_factory=list)
