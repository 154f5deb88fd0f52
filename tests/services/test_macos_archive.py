"""The macOS archive, as far as Linux can examine it."""

import hashlib
import re
import shutil
import struct
import subprocess

import pytest

from sealrun_shared import __version__
from tests.services.archives import assert_openssl_reads_only, openssl_folders, unpacked
from tests.support import needs

pytestmark = [pytest.mark.linux, pytest.mark.timeout(600), needs.program("micromamba")]

PROCESSORS = {"Darwin-arm64": 0x0100000C, "Darwin-x86_64": 0x01000007}


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = unpacked("macos", tmp_path_factory.mktemp("archive"))
    yield folder
    shutil.rmtree(folder)


def processors(path):
    """From the header of a thin or a universal Mach-O file."""
    with path.open("rb") as file:
        header = file.read(256)
    if header[:4] == b"\xca\xfe\xba\xbe":
        (count,) = struct.unpack_from(">I", header, 4)
        return {struct.unpack_from(">I", header, 8 + 20 * index)[0] for index in range(count)}
    assert header[:4] == b"\xcf\xfa\xed\xfe", f"{path} is not for macOS"
    return set(struct.unpack_from("<I", header, 4))


@pytest.mark.parametrize("machine", PROCESSORS)
def test_each_machine_has_a_whole_python_of_its_own(archive, machine):
    runtime = archive / machine
    programs = [runtime / "bin/python3", runtime / "bin/sealrun-service"]
    libraries = [*runtime.rglob("*.so"), *runtime.rglob("*.dylib")]
    assert [path for path in programs + libraries if PROCESSORS[machine] not in processors(path)] == []
    assert {"_ssl", "_sqlite3", "_rust", "_re2", "_psutil_osx"} <= {
        each.name.split(".")[0] for each in libraries
    }
    assert all(path.stat().st_mode & 0o777 == 0o755 for path in programs) and not programs[1].is_symlink()
    assert all(path.resolve(strict=True).is_relative_to(runtime) for path in runtime.rglob("*"))
    assert list(runtime.glob("lib/*/site-packages/sealrun_agent/services/launchd.py"))


@pytest.mark.parametrize("machine", PROCESSORS)
def test_openssl_reads_nothing_that_an_ordinary_account_could_supply(archive, machine):
    assert_openssl_reads_only(archive / machine, "/opt/sealrun-agent/")
    supplied = re.compile(
        rb"(/Users/|/opt/homebrew|/usr/local)[!-~]*(cert\.pem|certs|ossl-modules|engines-3)\0"
    )
    assert not [path for path in openssl_folders(archive / machine) if supplied.search(path.read_bytes())]


def test_the_changed_libraries_are_still_signed_for_apple_silicon(archive):
    for path in openssl_folders(archive / "Darwin-arm64"):
        binary = path.read_bytes()
        directory = binary.rindex(b"\xfa\xde\x0c\x02")
        (signed_bytes,) = struct.unpack_from(">I", binary, directory + 32)
        code, page = binary[:signed_bytes], 2 ** binary[directory + 39]
        hashes = b"".join(hashlib.sha256(code[at : at + page]).digest() for at in range(0, len(code), page))
        assert signed_bytes > len(binary) / 2 and hashes in binary[directory:]


def test_no_two_files_collide_on_a_disk_that_ignores_case(archive):
    names = [str(path).casefold() for path in archive.rglob("*")]
    assert len(names) == len(set(names))


def test_the_package_hands_its_arguments_to_the_installer_unchanged(archive, tmp_path):
    pkgbuild = tmp_path / "pkgbuild"
    pkgbuild.write_text(
        '#!/bin/sh\necho "$@"\nwhile [ "$1" != --scripts ]; do shift; done\nmv "$2" scripts\n'
    )
    pkgbuild.chmod(0o755)
    arguments = ["sealrun1_abc", "--name", 'Zoë\'s $(Mac) "Pro"', "--user-account", ""]
    built = subprocess.check_output(
        [archive / "build-pkg.sh", "agent.pkg", *arguments],
        cwd=tmp_path,
        env={"PATH": f"{tmp_path}:/usr/bin:/bin"},
        text=True,
    )
    assert built.endswith(f"--identifier sealrun.agent --version {__version__} agent.pkg\n")

    postinstall, install = tmp_path / "scripts/postinstall", tmp_path / "scripts/sealrun-agent/install.sh"
    assert install.read_bytes() == (archive / "install.sh").read_bytes()
    install.write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    assert subprocess.check_output([postinstall, "agent.pkg", "/", "/"], text=True).splitlines() == arguments
    elsewhere = subprocess.run([postinstall, "agent.pkg", "/", "/Volumes/Image"], capture_output=True)
    assert (elsewhere.returncode, elsewhere.stdout) == (1, b"")
    shutil.rmtree(tmp_path / "scripts")
