"""Earlier releases, run from the repository's history, so that no key or database is committed."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

# Add each release here.
RELEASES = {"0.1.0": "2adc383"}

_REPOSITORY = Path(__file__).parents[2]
_PACKAGES = ("server", "device_agent", "shared")


def _git(*arguments):
    return subprocess.run(["git", "-C", _REPOSITORY, *arguments], capture_output=True)


needs_history = pytest.mark.skipif(
    not shutil.which("git") or any(_git("cat-file", "-e", each).returncode for each in RELEASES.values()),
    reason="needs a full git clone",
)


def unpack_release(version, root):
    """Its folder, and the environment in which Python imports it in place of today's code."""
    code, packed = root / "release", root / "release.zip"
    assert not _git("archive", "-o", packed, RELEASES[version], *_PACKAGES, "tests/support").returncode
    shutil.unpack_archive(packed, code)
    return code, {"PYTHONPATH": os.pathsep.join(str(code / each) for each in (".", *_PACKAGES))}


def use_release(version, root, **settings):
    """Has that release set up and use an installation in `root`. Gives what its users then hold."""
    code, environment = unpack_release(version, root)
    done = subprocess.run(
        [sys.executable, "-P", Path(__file__).with_name("use_release.py"), root, json.dumps(settings)],
        env=os.environ | environment,
        cwd=code,
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == 0, done.stderr
    return json.loads((root / "held.json").read_text())
