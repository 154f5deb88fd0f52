"""Runs, their executions and approvals."""

from sqlalchemy import BigInteger, Boolean, Column, ForeignKey, Index, Integer, LargeBinary, Table, Text

from sealrun_server.store.tables.columns import (
    Id,
    Json,
    flag,
    metadata,
    partial_index,
    required,
    tool_reference,
)

USAGE_COUNTERS = ("calls", "finished", "succeeded", "duration_ms", "approvals", "rejections")

allow_rules = Table(
    "allow_rules",
    metadata,
    Column("id", Id, primary_key=True),
    # The approved run whose client, device and arguments it repeats.
    required("run_id", Id, ForeignKey("runs.id")),
    required("fingerprint", Id, index=True),
    tool_reference(nullable=False),
    required("digest", Id),
    required("approver_id", Id, ForeignKey("people.id")),
    required("expires_at", BigInteger),
)

# Counted as runs go, so that no page has to add up a million of them.
usage = Table(
    "usage",
    metadata,
    Column("tool_id", Id, primary_key=True),
    # Days since 1970, in UTC. Day 0 holds the totals.
    Column("day", Integer, primary_key=True, autoincrement=False, index=True),
    *(required(name, BigInteger) for name in USAGE_COUNTERS),
)

# Each person's share of the totals, with their AI clients'.
own_usage = Table(
    "own_usage",
    metadata,
    Column("person_id", Id, primary_key=True),
    Column("tool_id", Id, primary_key=True),
    *(required(name, BigInteger) for name in USAGE_COUNTERS),
)

runs = Table(
    "runs",
    metadata,
    Column("id", Id, primary_key=True),
    Column("parent_id", Id, ForeignKey("runs.id")),
    # For a flow or a step of one: see runs/lineage.py.
    Column("lineage", Json),
    required("tool", Id),
    required("risk", Text),
    required("status", Text),
    # How many of its executions have each status.
    required("counts", Json),
    required("person_id", Id, ForeignKey("people.id")),
    Column("client_id", Id, ForeignKey("clients.id")),
    # The client's id, or the person's where there is no client.
    required("requester", Id),
    # The token, session or OAuth connection that asked, so that revoking it takes its unstarted runs too.
    Column("credential_id", Id),
    required("person_name", Text),
    Column("client_name", Text),
    Column("request_id", Text),
    required("fingerprint", Id),
    # For a change to devices, a digest that is the same however they were named: see runs/repeats.py.
    Column("effect", Id),
    # Secret values are replaced by a marker here, and kept encrypted in `secrets` until the run ends.
    required("arguments", Json),
    Column("secrets", LargeBinary),
    Column("reason", Text),
    required("rule", Text),
    required("why", Text),
    Column("wait_seconds", Integer),
    # A builder's trial of unsigned content on a test device.
    flag("is_test"),
    flag("is_fleet"),
    # How a change to many devices proceeds, and what there is to say about the run as a whole.
    Column("rollout", Json),
    Column("note", Text),
    required("created_at", BigInteger),
    Column("finished_at", BigInteger),
    # The same two moments by store/witnessed.py. Only for a run that a request without an id can repeat.
    Column("asked_stamp", BigInteger),
    Column("ended_stamp", BigInteger),
    Column("arguments_removed_at", BigInteger),
    partial_index("ix_runs_with_arguments", "id", where="arguments_removed_at IS NULL"),
    partial_index("ix_runs_unfinished", "person_id", "status", "tool", where="finished_at IS NULL"),
    partial_index(
        "ix_runs_request_id", "requester", "request_id", where="request_id IS NOT NULL", unique=True
    ),
    partial_index("ix_runs_effect", "effect", "asked_stamp", where="effect IS NOT NULL"),
    partial_index("ix_runs_asked", "fingerprint", "asked_stamp", where="asked_stamp IS NOT NULL"),
    partial_index("ix_runs_ended", "requester", "ended_stamp", where="ended_stamp IS NOT NULL"),
    partial_index("ix_runs_parent_id", "parent_id", where="parent_id IS NOT NULL"),
    partial_index("ix_runs_tests", "tool", where="is_test"),
    Index(None, "fingerprint", "id"),
    Index(None, "status", "id"),
    Index(None, "tool", "id"),
    Index(None, "person_id", "id"),
)

# All that is left of a deleted run that had a request id, so that sending it again starts nothing.
spent_requests = Table(
    "spent_requests",
    metadata,
    Column("requester", Id, primary_key=True),
    Column("request_id", Id, primary_key=True),
    required("run_id", Id),
)

executions = Table(
    "executions",
    metadata,
    Column("id", Id, primary_key=True),
    required("run_id", Id, ForeignKey("runs.id")),
    Column("device_id", Id, ForeignKey("devices.id")),
    required("tool_id", Id),
    Column("revision", Integer),
    required("digest", Id),
    required("status", Id),
    # When the sweep next looks at it; null once it has ended.
    Column("deadline", BigInteger),
    Column("start_by", BigInteger),
    # Queued, but its rollout has not reached it.
    flag("held"),
    Column("approved_by", Text),
    # A keyed digest of exactly what was asked for and approved.
    required("proof", Text),
    # The device agent process that the order went to, or without a device the server process that has it.
    Column("instance", Text),
    Column("cancel_reason", Text),
    Column("message", Text),
    Column("exit_code", BigInteger),
    Column("duration_ms", Integer),
    flag("truncated"),
    Column("output_digest", Text),
    Column("signed_result", LargeBinary),
    Column("stdout", LargeBinary),
    Column("stderr", LargeBinary),
    Index(None, "run_id", "status"),
    partial_index("ix_executions_output", "run_id", where="stdout IS NOT NULL"),
    partial_index("ix_executions_deadline", "deadline", where="deadline IS NOT NULL"),
)
# In the order in which a device's slots are filled: `running` before `queued`, then oldest first.
Index("ix_executions_slots", executions.c.device_id, executions.c.status.desc(), executions.c.run_id)

flow_steps = Table(
    "flow_steps",
    metadata,
    Column("run_id", Id, ForeignKey("runs.id"), primary_key=True),
    Column("path", Id, primary_key=True),
    required("number", Integer),
    required("status", Text),
    Column("child_id", Id, ForeignKey("runs.id")),
    Column("output", LargeBinary),
    Column("message", Text),
    required("started_at", BigInteger),
    Column("duration_ms", BigInteger),
    flag("untrusted"),
    # A keyed digest, as a later step's arguments are made from these.
    required("proof", Text),
    # Or deleting a run would read every step there is.
    partial_index("ix_flow_steps_child_id", "child_id", where="child_id IS NOT NULL"),
)

approvals = Table(
    "approvals",
    metadata,
    Column("id", Id, primary_key=True),
    required("run_id", Id, ForeignKey("runs.id"), index=True),
    required("approver_id", Id, ForeignKey("people.id")),
    required("approved", Boolean),
    Column("note", Text),
    required("decided_at", BigInteger),
)

# The requests that approvers have been told about, or will be from `undelivered`.
announcements = Table(
    "announcements",
    metadata,
    Column("run_id", Id, ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
)

undelivered = Table(
    "undelivered",
    metadata,
    Column("run_id", Id, ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
    # A keyed digest of one of the notify_urls.
    Column("destination", Id, primary_key=True),
    required("attempts", Integer),
    required("due_at", BigInteger),
    # The server process that is sending it now.
    Column("sender", Text),
)
