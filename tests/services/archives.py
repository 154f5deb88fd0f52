"""Building an installer archive as packaging/build.py does, and unpacking it."""

import re
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]


def unpacked(system, folder):
    build = f"import pathlib, sys, {system}.bundle as bundle; bundle.build(pathlib.Path(sys.argv[1]))"
    subprocess.run([sys.executable, "-c", build, folder], cwd=CHECKOUT / "packaging", check=True)
    subprocess.run(["tar", "-xzf", f"sealrun-agent-{system}.tar.gz"], cwd=folder, check=True)
    return folder / "sealrun-agent"


def openssl_folders(runtime):
    """By file, the folders from which the OpenSSL in it loads settings, certificates and code."""
    named = re.compile(rb'(?:OPENSSL|ENGINES|MODULES)DIR: "(.*?)"')
    files = (path for path in runtime.rglob("*") if path.is_file() and path.suffix not in (".py", ".pyc"))
    return {
        path: [each.decode() for each in found]
        for path in files
        if (found := named.findall(path.read_bytes()))
    }


def assert_openssl_reads_only(runtime, closed):
    found = openssl_folders(runtime)
    # Python's own, and the one inside `cryptography`.
    assert {"libcrypto", "_rust"} <= {re.split("[.-]", path.name)[0] for path in found}
    assert [each for folders in found.values() for each in folders if not each.startswith(closed)] == []
