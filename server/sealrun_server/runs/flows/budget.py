"""What one run of a flow may use up."""

from dataclasses import dataclass

from sealrun_shared import limits

MOST_STEPS_RUN = 10_000
OUTPUT_BYTES = 32 * limits.MIB
EVALUATION_SECONDS = 30


class OverBudget(Exception):
    """Unlike a step's failure, no loop may skip this."""


@dataclass
class Budget:
    """Shared by a flow and its sub-flows."""

    steps: int = 0
    output_bytes: int = 0
    seconds: float = 0

    def count_step(self) -> None:
        self.steps += 1
        if self.steps > MOST_STEPS_RUN:
            raise OverBudget(f"The flow passed the limit of {MOST_STEPS_RUN:,} steps in one run. Split it.")

    def count_output(self, size: int) -> None:
        self.output_bytes += size
        if self.output_bytes > OUTPUT_BYTES:
            raise OverBudget(
                f"The steps returned more than {OUTPUT_BYTES // limits.MIB} MiB in all. Ask for less."
            )

    def check_seconds(self) -> None:
        if self.seconds > EVALUATION_SECONDS:
            raise OverBudget(f"Its expressions took more than {EVALUATION_SECONDS} seconds. Simplify them.")
