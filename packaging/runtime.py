"""A Python with the device agent in it, for any platform, that runs from whichever folder it is put in."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import filelock
from openssl_paths import confine

from sealrun_shared.errors import SealrunError

PYTHON = "3.11"
CHECKOUT = Path(__file__).resolve().parent.parent
CACHE = CHECKOUT / ".cache" / "packaging"

_UV = CHECKOUT / ".cache" / "uv" / "bin" / "uv"
_WHEEL_PLATFORMS = {
    "win-64": "x86_64-pc-windows-msvc",
    "osx-arm64": "aarch64-apple-darwin",
    "osx-64": "x86_64-apple-darwin",
    "linux-64": "x86_64-manylinux_2_28",
}
# The oldest systems that an installer is for, whatever the machine that builds it.
_OLDEST = {
    "CONDA_OVERRIDE_WIN": "10",
    "CONDA_OVERRIDE_OSX": "13.0",
    "MACOSX_DEPLOYMENT_TARGET": "13.0",
    "CONDA_OVERRIDE_GLIBC": "2.28",
}
# Paths that are written into programs must lie where only administrators can write. install.sh checks this one.
_WRITTEN_PREFIX = "/opt/sealrun-agent"
_CLOSED_ON_WINDOWS = "C:\\Program Files\\"

_UNUSED_PACKAGES = {"pip", "setuptools", "wheel", "packaging", "tk", "ncurses", "readline", "tzdata", "ucrt"}
_UNUSED_PACKAGES |= {"ld_impl_linux-64", "libgomp", "_openmp_mutex", "vcomp14"}
_UNUSED_MODULES = (
    "test idlelib tkinter turtledemo turtle.py ensurepip lib2to3 distutils venv pydoc_data curses config-*"
)
_UNUSED_EXTENSIONS = "_test* _ctypes_test* _tkinter* _curses* readline* xx* _xx*"
_UNUSED_INSTALLED = "sealrun_server bin .lock sealrun-*/direct_url.json sealrun-*/uv_*.json"
_UNUSED_PYWIN32 = (
    "pythonwin adodbapi isapi win32comext *.chm win32/[Dd]emos win32/test win32/include win32/libs"
)
_UNUSED_PYWIN32 += " win32/scripts win32/pythonservice.exe win32com/demos win32com/test win32com/HTML"
_KEPT_ON_WINDOWS = (
    "python.exe pythonw.exe python3*.dll vcruntime140.dll vcruntime140_1.dll msvcp140.dll zlib.dll"
)
_KEPT_ON_WINDOWS += " DLLs/*.pyd Lib/**/*"
_KEPT_ON_POSIX = (
    f"bin/python bin/python3 bin/python{PYTHON} lib/*.so* lib/*.dylib lib/python{PYTHON}/**/* ssl/*.pem"
)


def lay_out(target: str, folder: Path) -> Path:
    """Fill a new or empty folder for win-64, osx-arm64, osx-64 or linux-64, and return its interpreter."""
    windows = target == "win-64"
    with tempfile.TemporaryDirectory() as scratch:
        whole = Path(scratch, "python")
        from_conda_forge(
            f"python={PYTHON}", whole, "--platform", target, "--relocate-prefix", _WRITTEN_PREFIX
        )
        _prepare(whole, target, folder / "licenses")
        for path in _matches(whole, _KEPT_ON_WINDOWS if windows else _KEPT_ON_POSIX):
            _copy(path, folder / path.relative_to(whole))
        # Windows looks beside an extension module for the libraries that it needs.
        for path in _matches(whole, "Library/bin/lib*.dll Library/bin/ffi*.dll Library/bin/sqlite3.dll"):
            _copy(path, folder / "DLLs" / path.name)
        install(target, folder, _build_wheel(Path(scratch)))

    library = standard_library(target, folder)
    _remove(library, f"{_UNUSED_MODULES} **/__pycache__")
    _remove(folder / "DLLs" if windows else library / "lib-dynload", _UNUSED_EXTENSIONS)
    _remove(library / "site-packages", f"{_UNUSED_INSTALLED} {_UNUSED_PYWIN32}")
    _remove(folder / "lib", "libpython* libatomic* libquadmath* libitm* libicuio* libicut*")
    confine(folder, _CLOSED_ON_WINDOWS if windows else f"{_WRITTEN_PREFIX}/")
    _compile(library)
    return folder / ("python.exe" if windows else "bin/python3")


def standard_library(target: str, folder: Path) -> Path:
    return folder / ("Lib" if target == "win-64" else f"lib/python{PYTHON}")


def install(target: str, folder: Path, *requirements: str | Path) -> None:
    """Add the target's wheels of these requirements to a laid-out folder."""
    packages = standard_library(target, folder) / "site-packages"
    platform = ["--python-platform", _WHEEL_PLATFORMS[target], "--python-version", PYTHON]
    options = ["--quiet", "--python", sys.executable, "--only-binary", ":all:", "--link-mode", "copy"]
    run(_UV, "pip", "install", *options, *platform, "--target", packages, *requirements)


def from_conda_forge(package: str, prefix: Path, *options: str) -> None:
    source = ["--root-prefix", str(CACHE / "mamba"), "--override-channels", "--channel", "conda-forge"]
    run(
        "micromamba",
        "create",
        "--yes",
        "--quiet",
        "--always-copy",
        *source,
        "--prefix",
        prefix,
        *options,
        package,
    )


def run(*command: str | Path, cwd: Path | None = None) -> None:
    name = Path(command[0]).name
    if not shutil.which(command[0]):
        raise SealrunError(f"Building this installer needs {name}. Install it and try again.")
    done = subprocess.run(command, cwd=cwd, env=os.environ | _OLDEST, capture_output=True, text=True)
    if done.returncode:
        raise SealrunError(f"{name} failed with exit code {done.returncode}:\n{done.stdout}{done.stderr}")


def _build_wheel(folder: Path) -> Path:
    run(_UV, "build", "--quiet", "--wheel", "--python", sys.executable, "--out-dir", folder, CHECKOUT)
    return next(folder.glob("*.whl"))


def _prepare(prefix: Path, target: str, licenses: Path) -> None:
    """Delete the packages that a device has no use for, and collect the licences of the others."""
    for path in prefix.glob("conda-meta/*.json"):
        record = json.loads(path.read_bytes())
        if record["name"] in _UNUSED_PACKAGES or record["name"].startswith("xorg-"):
            for name in record["files"]:
                (prefix / name).unlink(missing_ok=True)
            continue
        original = Path(record["extracted_package_dir"])
        for text in original.glob("info/licenses/**/*"):
            _copy(text, licenses / record["name"] / text.relative_to(original / "info/licenses"))
        if target.startswith("osx"):
            # Writing a prefix into a program breaks its signature, and Apple silicon then refuses to run it.
            for entry in json.loads((original / "info/paths.json").read_bytes())["paths"]:
                if entry.get("file_mode") == "binary":
                    shutil.copyfile(original / entry["_path"], prefix / entry["_path"])


def _compile(library: Path) -> None:
    """Bytecode that stays valid whatever an installer does to file times, so that a device writes none."""
    CACHE.mkdir(parents=True, exist_ok=True)
    compiler = CACHE / f"python-{PYTHON}"
    with filelock.FileLock(CACHE / "compiler.lock"):
        if not (compiler / "bin/python").exists():
            from_conda_forge(f"python={PYTHON}", compiler)
    options = ["-q", "-j", "0", "--invalidation-mode", "checked-hash", "-s", str(library)]
    run(compiler / "bin/python", "-I", "-m", "compileall", *options, library)


def _matches(folder: Path, patterns: str) -> list[Path]:
    return [path for pattern in patterns.split() for path in folder.glob(pattern)]


def _copy(source: Path, destination: Path) -> None:
    if source.is_file():
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, destination, follow_symlinks=False)


def _remove(folder: Path, patterns: str) -> None:
    for path in _matches(folder, patterns):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
