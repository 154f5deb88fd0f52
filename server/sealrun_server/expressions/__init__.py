"""JMESPath over results, in which versions compare properly and not knowing is an answer."""

from sealrun_server.expressions.evaluating import Evaluation
from sealrun_server.expressions.expression import Expression
from sealrun_server.expressions.outer_names import OUTER_NAMES
from sealrun_server.expressions.parsing import EACH, LONGEST, Path, written
from sealrun_server.expressions.values import Doubted, Fields, Unknown, nearest_fields, no_answer

__all__ = [
    "EACH",
    "LONGEST",
    "OUTER_NAMES",
    "Doubted",
    "Evaluation",
    "Expression",
    "Fields",
    "Path",
    "Unknown",
    "nearest_fields",
    "no_answer",
    "written",
]
