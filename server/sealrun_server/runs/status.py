"""The statuses of an execution, the legal moves between them, and the status of a whole run."""

from collections.abc import Mapping
from enum import StrEnum


class Status(StrEnum):
    AWAITING_APPROVAL = "awaiting_approval"
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    TIMED_OUT = "timed_out"
    CANCELLED = "cancelled"
    REJECTED = "rejected"
    REFUSED = "refused"
    EXPIRED = "expired"
    UNKNOWN = "unknown"


UNSTARTED = (Status.AWAITING_APPROVAL, Status.QUEUED)
UNFINISHED = (*UNSTARTED, Status.RUNNING)

_SIGNED_ENDINGS = {Status.SUCCEEDED, Status.FAILED, Status.TIMED_OUT, Status.CANCELLED, Status.REFUSED}

NEXT: dict[Status, set[Status]] = {
    # These two become UNKNOWN only in a restore: they may have run since the backup was made.
    Status.AWAITING_APPROVAL: {
        Status.QUEUED,
        Status.REJECTED,
        Status.EXPIRED,
        Status.CANCELLED,
        Status.UNKNOWN,
    },
    # The server itself refuses for a device whose trust document is not its own.
    Status.QUEUED: {Status.RUNNING, Status.REFUSED, Status.EXPIRED, Status.CANCELLED, Status.UNKNOWN},
    # Back to QUEUED only on the signed word of the very process that the order went to, that it never came.
    # A flow ends as REJECTED or EXPIRED when its one change did.
    Status.RUNNING: {*_SIGNED_ENDINGS, Status.UNKNOWN, Status.QUEUED, Status.REJECTED, Status.EXPIRED},
    # Never run again: only a late signed answer replaces it.
    Status.UNKNOWN: {*_SIGNED_ENDINGS, Status.UNKNOWN, Status.EXPIRED},
}


def overall(counts: Mapping[str, int]) -> Status:
    """A run succeeds only if all its executions did."""
    present = {Status(status) for status, count in counts.items() if count}
    if len(present) == 1:
        return present.pop()
    if Status.AWAITING_APPROVAL in present:
        return Status.AWAITING_APPROVAL
    if present & set(UNFINISHED):
        return Status.RUNNING
    if Status.UNKNOWN in present:
        return Status.UNKNOWN
    return Status.CANCELLED if present <= {Status.SUCCEEDED, Status.CANCELLED} else Status.FAILED
