"""Loaded by a server under test through PYTHONPATH: its clock is ahead by the seconds that a file holds."""

import os
import time
from pathlib import Path

_file, _time_ns = Path(os.environ["CLOCK_AHEAD_FILE"]), time.time_ns
time.time_ns = lambda: _time_ns() + int(_file.read_text()) * 10**9
