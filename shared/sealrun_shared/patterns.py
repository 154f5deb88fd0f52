"""The most work that matching a pattern can take, known before it starts.

RE2 is linear in the text, but at each character it may have to try every place in the pattern.
"""

import functools
import re

_TOKEN = re.compile(
    r"""(?P<nothing> \(\?[a-zA-Z-]*\) | \\Q\\E | [*+?] )
    | \{ (?P<least>\d+) (?:,(?P<most>\d*))? \}
    | \\Q (?P<quoted>.*?) (?:\\E|\Z)
    | \\[pPx]\{[^}]*\} | \\.
    | \[\^?+\]?+ (?: \[:\^?[a-z]+:\] | \\. | [^\]] )*+ \]
    | .""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)


@functools.lru_cache(maxsize=1024)
def places_in(pattern: str) -> int:
    """With each {n,m} written out. The pattern must be valid."""
    # The count so far in each open group, and that of what a repeat would apply to.
    counts, last = [0], 0
    for token in _TOKEN.finditer(pattern):
        if token["least"]:
            times = max(1, int(token["most"] or token["least"]))
            counts[-1] += last * (times - 1)
            last *= times
        elif token[0] == "(":
            counts.append(0)
        elif not token["nothing"]:
            last = counts.pop() if token[0] == ")" and len(counts) > 1 else len(token["quoted"] or ".")
            counts[-1] += last
    return sum(counts)
