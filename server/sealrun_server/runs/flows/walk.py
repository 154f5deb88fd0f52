"""Going through a flow's steps. After a restart it goes through them again, taking each result from memory."""

import asyncio
import importlib
import textwrap
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import msgspec

from sealrun_server.catalog import templates
from sealrun_server.catalog.flows.checks import is_secret_input, leaves
from sealrun_server.catalog.flows.steps import keys_read
from sealrun_server.offload.shares import share_of
from sealrun_server.runs.admission import NoRoom
from sealrun_server.runs.flows import calls, memory
from sealrun_server.runs.flows.budget import Budget, OverBudget
from sealrun_server.runs.flows.memory import SKIPPED, StepRecord
from sealrun_server.runs.flows.pace import Pace
from sealrun_server.runs.flows.values import Evaluator, Scope, as_json, listings_of, sources_of
from sealrun_server.runs.lineage import Lineage
from sealrun_server.runs.results import DEVICE_SAYS
from sealrun_server.runs.server_claims import Ending, Job, check_still_ours
from sealrun_server.runs.status import UNFINISHED, Status
from sealrun_server.store.database import Database
from sealrun_server.store.transaction import Transaction, now_ms
from sealrun_shared.errors import Invalid, SealrunError
from sealrun_shared.tool import Flow, OnFailure, Step, StepKind

T = TypeVar("T")

PROMPT_CHARACTERS = 100_000
ITEMS_AT_ONCE = 16
_CUT = "It ran, but its output passed the limit and was cut."
_SKIPS_NAMED, _REASON_CHARACTERS = 5, 300
_NEVER_STARTED = (Status.REJECTED, Status.REFUSED, Status.EXPIRED)


class _StepFailed(Exception):
    def __init__(self, record: StepRecord, stderr: str = "") -> None:
        self.record, self.stderr = record, stderr


class Walk:
    def __init__(self, database: Database, job: Job, budget: Budget, pace: Pace) -> None:
        assert isinstance(job.revision.body, Flow)
        self._database, self._job, self._flow, self._budget = database, job, job.revision.body, budget
        self._pace = pace
        self._records: dict[str, StepRecord] = {}
        self._unsaved: dict[str, StepRecord] = {}
        self._skipped: list[StepRecord] = []
        # The paths of the loops that skipped every item. The flow goes on, and fails at its end.
        self._fruitless: set[str] = set()
        self._read_untrusted = False
        self._evaluator = Evaluator(share_of(job.run.person_id), budget, {}, not job.run.client_id)

    async def run(self) -> Ending:
        job = self._job
        tools = sources_of(self._flow, await listings_of(self._database, self._flow))
        self._evaluator = replace(self._evaluator, tools=tools)
        if job.is_resumed:
            self._records = await self._database.read(lambda tx: memory.recall(tx, job.run.id))
        # No expression ever sees a secret.
        plain = {each.name: job.values.get(each.name) for each in job.revision.parameters if not each.secret}
        root = Scope({"input": as_json(plain), "device": as_json(Lineage.of(job.run).device_name)})
        try:
            last = await self._block(self._flow.steps, root, "")
            if self._flow.output is None:
                output = msgspec.json.decode(last)
            else:
                output = await self._output(root)
            is_cut = self._flow.output is None and any(
                message.startswith(_CUT) for _, message in self._messages_of_successes()
            )
            status = self._status_of(self._fruitless)
            ending = Ending(status, output, message=self._what_was_skipped(), truncated=is_cut)
        except _StepFailed as failure:
            ending = self._ending_of(failure)
        except (OverBudget, Invalid) as error:
            ending = Ending(Status.FAILED, message=str(error))
        return replace(ending, steps=list(self._unsaved.values()))

    def _status_of(self, fruitless: Collection[str]) -> Status:
        """`failed` would invite a second try, although an item that is unknown may have worked."""
        inside = tuple(f"{path}[" for path in fruitless)
        if any(each.status == Status.UNKNOWN and each.path.startswith(inside) for each in self._skipped):
            return Status.UNKNOWN
        return Status.FAILED if fruitless else Status.SUCCEEDED

    def _messages_of_successes(self) -> list[tuple[str, str]]:
        records = self._records.values()
        return [(each.path, each.message or "") for each in records if each.status == Status.SUCCEEDED]

    def _what_was_skipped(self) -> str | None:
        """Its status and its output need not show what a loop or a sub-flow left undone."""
        count = len(self._skipped)
        notes = [
            f"Step '{each.path}' ended as {each.status}. {each.message or ''}".strip()
            for each in sorted(self._skipped, key=lambda each: each.number)
        ]
        notes += [
            f"In step '{path}':{message.partition(SKIPPED)[2]}"
            for path, message in self._messages_of_successes()
            if SKIPPED in message.partition(DEVICE_SAYS)[0]
        ]
        if not notes:
            return None
        parts = [SKIPPED, *(f"No item of the loop '{path}' succeeded." for path in sorted(self._fruitless))]
        if count:
            parts.append(
                "1 step failed and was skipped." if count == 1 else f"{count} steps failed and were skipped."
            )
        parts += [textwrap.shorten(each, _REASON_CHARACTERS) for each in notes[:_SKIPS_NAMED]]
        if len(notes) > _SKIPS_NAMED:
            parts.append(f"`steps` has the other {len(notes) - _SKIPS_NAMED}.")
        return " ".join(parts)

    async def _output(self, root: Scope) -> Any:
        try:
            return await self._evaluator.fill(self._flow.output, root, strict=False)
        except Invalid as error:
            raise Invalid(f"Its steps all ran, but its output could not be made. {error.message}") from None

    def _ending_of(self, failure: _StepFailed) -> Ending:
        record, pins = failure.record, self._flow.pins
        status = Status(record.status)
        # Those statuses promise that nothing changed, which only a flow with one plain write can.
        may_have_changed = pins is None or pins.closed_to_ai is not None or self._has_written
        message = (
            f"Step '{record.path}' ended as {status}, and the flow stopped there. {record.message or ''}"
        )
        status = Status.FAILED if status in _NEVER_STARTED and may_have_changed else status
        # The step's own tool may be closed to a client.
        stderr = "" if self._job.run.client_id else failure.stderr
        return Ending(status, stderr=stderr, message=message.strip())

    @property
    def _has_written(self) -> bool:
        writes = self._flow.pins.writes if self._flow.pins else {}
        return any(self._records[key].status == Status.SUCCEEDED for key in writes if key in self._records)

    async def _block(self, steps: Sequence[Step], root: Scope, prefix: str) -> msgspec.Raw:
        """The output of its last step."""
        output = as_json(None)
        for step in steps:
            # Branches and remembered steps wait for nothing, and would keep the whole server waiting.
            await asyncio.sleep(0)
            self._budget.count_step()
            root.steps[step.key] = result = await self._step(step, root, prefix)
            output = result["output"]
        return output

    async def _step(self, step: Step, root: Scope, prefix: str) -> dict[str, Any]:
        path = prefix + step.key
        known = self._records.get(path)
        record = known or self._note(StepRecord(path, len(self._records), now_ms()))
        stderr = ""
        try:
            if step.kind is StepKind.BRANCH:
                result = await self._branch(step, root, prefix)
                self._end(record, Status.SUCCEEDED, {"case": result["case"]})
                return result
            if step.kind is StepKind.LOOP:
                outputs, failed = await self._loop(step, root, path)
                status = self._status_of(self._fruitless & {path})
                self._end(record, status, {"items": len(outputs), "failed": failed})
                return {"output": as_json(outputs), "failed": failed}
            if record.status == Status.RUNNING and step.kind is StepKind.TOOL:
                record, stderr = await self._call(step, root, record)
            elif record.status == Status.RUNNING:
                # Stored while it only waits its turn, it would look after a restart as if the model had been asked.
                self._unsaved.pop(path, None)
                async with self._pace.model_steps:
                    record = await self._ask(step, root, record, known)
        except Invalid as error:
            record = self._end(record, Status.FAILED, message=error.message)
        except _StepFailed as failure:
            self._end(record, Status(failure.record.status))
            raise
        self._read_untrusted |= record.untrusted
        self._budget.count_output(len(record.output or b"") + len(stderr))
        if record.status != Status.SUCCEEDED:
            raise _StepFailed(record, stderr)
        return {"output": msgspec.Raw(record.output or b"null")}

    async def _branch(self, step: Step, root: Scope, prefix: str) -> dict[str, Any]:
        number = await self._evaluator.first_true([case.when for case in step.branch], root)
        output = await self._block(step.branch[number - 1].steps if number else step.otherwise, root, prefix)
        return {"output": output, "case": number or "otherwise"}

    async def _loop(self, step: Step, root: Scope, path: str) -> tuple[list[Any], int]:
        """Each item's output, and how many failed."""
        items = await self._evaluator.fill(step.loop, root)
        if not isinstance(items, list):
            raise Invalid(
                "Its 'loop' is not a list. If it is an input, give that. "
                "If PowerShell wrote one item or none, put it in to_array(…)."
            )
        if len(items) > step.max_items:
            raise Invalid(
                f"Its list has {len(items)} items, over its 'max_items' of {step.max_items}, so none ran."
            )
        outputs: list[Any] = [None] * len(items)
        failures: list[_StepFailed] = []
        remaining, inside = iter(enumerate(items)), root.of_loop(step.loop)

        async def take_turns() -> None:
            for index, item in remaining:
                # An item that began before a restart is seen to its end, as it would have been without one.
                has_begun = f"{path}[{index}].{step.steps[0].key}" in self._records
                if failures and step.on_failure is OnFailure.STOP and not has_begun:
                    continue
                own = inside.of_item(index, item)
                try:
                    outputs[index] = await self._block(step.steps, own, f"{path}[{index}].")
                except _StepFailed as failure:
                    failures.append(failure)

        try:
            async with asyncio.TaskGroup() as tasks:
                for _ in range(min(len(items), ITEMS_AT_ONCE if step.parallel else 1)):
                    tasks.create_task(take_turns())
        except ExceptionGroup as group:
            raise group.exceptions[0] from None
        if failures and step.on_failure is OnFailure.STOP:
            raise min(failures, key=lambda each: each.record.status != Status.UNKNOWN)
        self._skipped += [each.record for each in failures]
        # An item has also failed if no item of a loop inside it succeeded.
        inner = {each for each in self._fruitless if each.startswith(f"{path}[")}
        paths = inner | {each.record.path for each in failures}
        failed = len({each.removeprefix(path).partition("]")[0] for each in paths})
        if step.on_failure is OnFailure.SKIP:
            self._fruitless -= inner
        if items and failed == len(items):
            self._fruitless.add(path)
        return outputs, failed

    async def _call(self, step: Step, root: Scope, record: StepRecord) -> tuple[StepRecord, str]:
        """With its standard error, if it did not succeed."""
        unfinished = False
        if record.child_id is None:
            device, arguments = await self._device(step, root), await self._argument(step.arguments, root)
            call = calls.Call(record.path, step.tool, device, arguments, self._read_untrusted)

            def start(tx: Transaction) -> tuple[StepRecord, bool | NoRoom]:
                accepted = calls.start_call(tx, self._job, call)
                if isinstance(accepted, NoRoom):
                    return replace(record, message=f"It waits for room, because {accepted.reason}."), accepted
                if isinstance(accepted, SealrunError):
                    return replace(record, status=Status.REFUSED.value, message=accepted.message), False
                return replace(record, child_id=accepted.run_id, message=None), accepted.status in UNFINISHED

            record, unfinished = await self._pace.when_there_is_room(lambda: self._save(start))
        if record.child_id is None:
            return record, ""
        result = await calls.result_of_call(self._database, record.child_id, unfinished=unfinished)
        record = replace(record, untrusted=result.holds_untrusted)
        if result.status != Status.SUCCEEDED:
            return self._end(record, result.status, result.output, result.message), result.stderr
        is_cut = result.truncated and isinstance(result.output, str)
        # JSON that was cut is only text, over which a condition would quietly be false.
        if is_cut and step.key in keys_read(self._flow):
            message = f"{_CUT} The flow reads it, and must not act on a part. Ask for less."
            return self._end(record, Status.FAILED, message=message), ""
        notes = f"{_CUT} {result.message or ''}".strip() if is_cut else result.message
        return self._end(record, result.status, result.output, notes), ""

    async def _device(self, step: Step, root: Scope) -> str | None:
        name = await self._evaluator.fill(step.device, root)
        # Falling back to the call's device would run it in the wrong place.
        if step.device and not (name and isinstance(name, str)):
            raise Invalid("Its 'device' is not a device's name. Correct the expression.")
        return name or None

    async def _argument(self, value: Any, root: Scope) -> Any:
        """Secret inputs are filled in apart from the rest, so that no other expression can read them."""
        if not self._holds_secret(value):
            return await self._evaluator.fill(value, root)
        if isinstance(value, list):
            return [await self._argument(each, root) for each in value]
        if isinstance(value, dict):
            secret = {
                name: await self._argument(each, root)
                for name, each in value.items()
                if self._holds_secret(each)
            }
            return (
                await self._evaluator.fill(
                    {name: each for name, each in value.items() if name not in secret}, root
                )
                | secret
            )
        return await self._evaluator.fill(value, Scope({"input": as_json(self._job.values)}))

    def _holds_secret(self, value: Any) -> bool:
        return any(is_secret_input(each, self._job.revision.parameters) for each in leaves(value))

    async def _ask(self, step: Step, root: Scope, record: StepRecord, known: StepRecord | None) -> StepRecord:
        if known:
            return self._end(
                record, Status.UNKNOWN, message="The server stopped while the model was answering."
            )
        prompt = templates.as_text(await self._evaluator.fill(step.prompt, root))
        if len(prompt) > PROMPT_CHARACTERS:
            raise Invalid(f"Its prompt is over the limit of {PROMPT_CHARACTERS:,} characters. Pass less.")
        _, objection = await self._save(lambda tx: (record, calls.start_model_step(tx, self._job)))
        if objection:
            return self._end(record, Status.REFUSED, message=objection)
        model = await asyncio.to_thread(importlib.import_module, "sealrun_server.catalog.assistant.model")
        settings = self._database.home.settings
        try:
            async with asyncio.timeout(settings.assistant_seconds):
                answer = await model.complete(settings, prompt, step.temperature, step.fields)
        except TimeoutError:
            return self._end(record, Status.TIMED_OUT, message="The model did not answer in time.")
        except SealrunError as error:
            return self._end(record, Status.FAILED, message=error.message)
        return self._end(replace(record, untrusted=True), Status.SUCCEEDED, answer)

    async def _save(self, begin: Callable[[Transaction], tuple[StepRecord, T]]) -> tuple[StepRecord, T]:
        """Begins a step, in the transaction that stores all that led to it."""
        earlier, self._unsaved = self._unsaved, {}

        def write(tx: Transaction) -> tuple[StepRecord, T]:
            check_still_ours(tx, self._job)
            record, more = begin(tx)
            memory.remember(tx, self._job.run.id, list((earlier | {record.path: record}).values()))
            return record, more

        record, more = await self._database.write(write)
        self._records[record.path] = record
        return record, more

    def _end(
        self, record: StepRecord, status: Status, output: Any = None, message: str | None = None
    ) -> StepRecord:
        if record.status != Status.RUNNING:
            return record
        encoded, took = msgspec.json.encode(output), now_ms() - record.started_at
        return self._note(
            replace(record, status=status.value, message=message, output=encoded, duration_ms=took)
        )

    def _note(self, record: StepRecord) -> StepRecord:
        self._records[record.path] = self._unsaved[record.path] = record
        return record
