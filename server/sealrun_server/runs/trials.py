"""A builder's test of unsigned content, on a device that was enrolled to take it."""

from msgspec.structs import replace
from sqlalchemy import select, text

from sealrun_server.access.organization import read_choices
from sealrun_server.access.principal import PersonRole, Principal
from sealrun_server.catalog.contents import store_content
from sealrun_server.catalog.flows import checks
from sealrun_server.devices import register
from sealrun_server.runs import submit
from sealrun_server.runs.judge import Judge
from sealrun_server.runs.lineage import ALONE, Lineage
from sealrun_server.runs.policy import Decision, Policy
from sealrun_server.runs.repeats import fingerprint_of
from sealrun_server.runs.requests import Accepted, Plan, Request, Target
from sealrun_server.runs.status import Status
from sealrun_server.store.tables import devices, executions, runs
from sealrun_server.store.transaction import Record, Transaction
from sealrun_shared.arguments import check_arguments
from sealrun_shared.errors import Forbidden, Invalid
from sealrun_shared.tool import Flow, Revision

_DECISION = Decision(Policy.AUTO, "test", "a builder is testing it")
_ENROL = "Enrol one with `sealrun-agent enroll INVITE --allow-drafts`."


def start_test(
    tx: Transaction, principal: Principal, revision: Revision, number: int | None, request: Request
) -> Accepted:
    judge = Judge(tx, principal, Lineage(is_test=True) if isinstance(revision.body, Flow) else ALONE)
    device = (
        _test_device(tx, revision, request)
        if revision.platform
        else _of_server_tool(judge, revision, request)
    )
    if revision.stored_parameters:
        revision = _with_testers_secrets(revision, request)
    arguments = check_arguments(revision.parameters, request.arguments)
    target = Target(device, revision, store_content(tx, revision), number)
    fingerprint = fingerprint_of(tx, principal, target.digest, [device and device.id], arguments)
    plan = Plan(
        revision.id, request, arguments, fingerprint, _DECISION, [target], is_test=True, lineage=judge.lineage
    )
    return submit.start(judge, plan)


def _with_testers_secrets(revision: Revision, request: Request) -> Revision:
    """A test gets no stored secret: the tester gives a value, as for any other secret parameter."""
    stored = revision.stored_parameters
    if missing := [name for name in stored if request.arguments.get(name) is None]:
        raise Invalid(
            f"A test gets no stored secret. Give a value of your own: `sealrun tool test --secret {missing[0]}`."
        )
    parameters = (replace(each, fixed=False) if each.name in stored else each for each in revision.parameters)
    return replace(revision, parameters=tuple(parameters))


def _test_device(tx: Transaction, revision: Revision, request: Request) -> Record:
    device = register.find_device(tx, request.device) if request.device else _only_test_device(tx, revision)
    if problem := _unfit(device, revision):
        raise Invalid(f"{device.name} cannot test this: {problem}. Choose a test device that can. {_ENROL}")
    return device


def _of_server_tool(judge: Judge, revision: Revision, request: Request) -> Record | None:
    """A flow's steps are published tools, so it may be tested wherever the tester could run those."""
    if not isinstance(revision.body, Flow):
        if not judge.principal.holds(PersonRole.ADMIN) or read_choices(judge.tx).passkey_approvals:
            raise Forbidden(
                "A test of this would reach the real service with nobody's approval. "
                "Only an admin may, and not where approvals need a passkey. Publish it, then run it."
            )
        return None
    if blockers := checks.blockers(revision.body, revision.parameters):
        raise Invalid("\n- ".join([f"{revision.id} cannot be tested yet:", *blockers]))
    if not revision.platforms:
        return None
    device = judge.device(request.device)
    submit.check_platform(revision.id, revision.platforms, device)
    return device


def test_devices(tx: Transaction, revision: Revision) -> list[Record]:
    allows = devices.c.facts["allow_drafts"].as_boolean()
    online = tx.all(select(devices).where(devices.c.link.is_not(None), allows).order_by(devices.c.name_key))
    return [device for device in online if not _unfit(device, revision)]


def passed_digests(tx: Transaction, tool_id: str) -> set[str]:
    """The contents of this tool that have passed a test."""
    passed = select(executions.c.digest).join(runs, runs.c.id == executions.c.run_id)
    # Spelt as in the partial index, so that SQLite uses it.
    of_tool = passed.where(text("is_test"), runs.c.tool == tool_id, executions.c.status == Status.SUCCEEDED)
    return {row.digest for row in tx.all(of_tool)}


def _only_test_device(tx: Transaction, revision: Revision) -> Record:
    fitting = test_devices(tx, revision)
    if not fitting:
        raise Invalid(
            f"No {revision.script.platform} test device with {revision.script.shell} is online. {_ENROL}"
        )
    if len(fitting) > 1:
        raise Invalid(f"Name the device to test on: {', '.join(device.name for device in fitting[:20])}.")
    return fitting[0]


def _unfit(device: Record, revision: Revision) -> str | None:
    if device.revoked_at or not device.facts["allow_drafts"]:
        return "it is not a test device"
    if device.platform != revision.script.platform:
        return f"it runs {device.platform}, not {revision.script.platform}"
    return None if revision.script.shell in device.facts["shells"] else f"it has no {revision.script.shell}"
