"""A request on its way to becoming a run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from sealrun_server.runs.lineage import ALONE, Lineage
from sealrun_server.runs.policy import Decision
from sealrun_server.runs.status import Status
from sealrun_server.store.transaction import Record
from sealrun_shared.tool import Revision, Risk


@dataclass(frozen=True)
class Request:
    tool: str
    device: str | None = None
    arguments: dict[str, Any] = field(default_factory=dict)
    approval_reason: str | None = None
    request_id: str | None = None
    wait_for_device_seconds: int | None = None


@dataclass(frozen=True)
class Target:
    """What is to run on one device, or in the server."""

    device: Record | None
    revision: Revision
    digest: str
    # None for a draft.
    number: int | None


@dataclass
class Plan:
    """A request that has been checked and decided."""

    tool: str
    request: Request
    arguments: dict[str, Any]
    fingerprint: str
    decision: Decision
    targets: Sequence[Target]
    is_test: bool = False
    is_fleet: bool = False
    rollout: dict[str, int | None] | None = None
    note: str | None = None
    lineage: Lineage = ALONE
    effect: str | None = None
    # The run from whose results its devices were chosen.
    from_run: str | None = None

    @cached_property
    def risk(self) -> Risk:
        return Risk.highest({target.revision.assumed_risk for target in self.targets})


@dataclass(frozen=True)
class Accepted:
    run_id: str
    status: Status
    repeated: bool = False
