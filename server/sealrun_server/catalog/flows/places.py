"""What an expression can read at each place in a flow."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

from sealrun_server.catalog.flows.steps import blocks_of
from sealrun_server.expressions import Expression
from sealrun_shared.errors import did_you_mean
from sealrun_shared.tool import Parameter, Step, StepKind


@dataclass(frozen=True)
class Place:
    parameters: Sequence[Parameter]
    every_key: frozenset[str]
    # Of the steps that can be read here.
    keys: frozenset[str] = frozenset()
    # The key of the nearest loop around it.
    loop: str | None = None

    @property
    def roots(self) -> tuple[str, ...]:
        return ("input", "steps", "device", *(("item", "index") if self.loop is not None else ()))

    def after(self, steps: Iterable[Step]) -> Self:
        """A branch's steps can be read after it. A loop's ran many times, and are read from its output."""
        place = self
        for step in steps:
            inside = (*(each for case in step.branch for each in case.steps), *step.otherwise)
            place = replace(place, keys=place.keys | {step.key}).after(inside)
        return place

    def along(self, steps: Sequence[Step]) -> Iterator[tuple[Step, Self]]:
        """Every step from here on, with the place where it stands."""
        place = self
        for step in steps:
            yield step, place
            inside = replace(place, loop=step.key) if step.kind is StepKind.LOOP else place
            for block in blocks_of(step):
                yield from inside.along(block)
            place = place.after([step])

    def faults(self, expressions: Iterable[Expression]) -> Iterator[str]:
        """What they read that cannot be read here."""
        inputs = {parameter.name: parameter for parameter in self.parameters}
        roots, expressions = self.roots, list(expressions)
        values = {f"input.{each}" for each in inputs} | {f"steps.{each}" for each in self.keys}
        for text in (text for each in expressions for text in each.texts_compared):
            if (start := ".".join(text.split(".")[:2])) in values:
                yield f"compares with the text '{start}'. For its value, drop the quotes."
        for root, name in (reference for each in expressions for reference in each.among(roots).references):
            if root not in roots:
                yield f"reads '{root}', which does not exist there. Start from {', '.join(roots)}."
            elif root == "input" and name and name not in inputs:
                yield f"reads input.{name}, which is not a parameter.{did_you_mean(name, inputs)}"
            elif root == "input" and name and inputs[name].secret:
                yield f"would show the secret input.{name}. Pass it only whole, to a tool's secret parameter or field."
            elif root == "steps" and name in self.every_key - self.keys:
                yield f"reads steps.{name}, which comes later, or in another branch or a loop. Move one of them."
            elif root == "steps" and name and name not in self.every_key:
                yield f"reads steps.{name}, and there is no such step.{did_you_mean(name, self.every_key)}"
