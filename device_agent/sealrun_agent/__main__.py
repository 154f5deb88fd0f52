"""The `sealrun-agent` command.

It uses argparse because typer loads pydantic, which would stay in the resident process's memory.
"""

import argparse
import io
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import msgspec

from sealrun_agent.history import history_lines, read_history
from sealrun_agent.home import Home
from sealrun_agent.identity import Identity, LocalLimits
from sealrun_agent.local_limits import set_paused
from sealrun_agent.policy import choose
from sealrun_agent.status import Status
from sealrun_agent.summary import Summary, closed_home, publish_if_stopped
from sealrun_shared import __version__
from sealrun_shared.errors import Forbidden, Invalid, SealrunError
from sealrun_shared.invite import Invite
from sealrun_shared.text import quoted, visible
from sealrun_shared.tool import Risk

if TYPE_CHECKING:
    from sealrun_agent.enrolment import Joined

# What a command prints: one value with --json, and otherwise lines for a person.
Shown = tuple[object, list[str]]
_LONGEST_HISTORY = 1_000_000


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        _fail("usage", f"{message[:1].upper()}{message[1:]}. See `{self.prog} --help`.", exit_code=2)


def _enroll(options: argparse.Namespace) -> Shown:
    from sealrun_agent.enrolment import enrol
    from sealrun_agent.route import NetworkOptions

    home, limits = Home.locate(), _limits(options)
    network = NetworkOptions.read(options.proxy, options.ca_file, options.proxy_file)
    invite = Invite.from_text(options.invite)
    joined = enrol(home, invite, options.name, options.owner, limits, options.replace, network)
    return _enrolled(home, joined, options.owner, "Start the device agent with `sealrun-agent run`.")


def _install(options: argparse.Namespace) -> Shown:
    from sealrun_agent.route import NetworkOptions
    from sealrun_agent.services.setup import install

    home, limits = Home.locate(), _limits(options)
    invite = Invite.from_text(options.invite) if options.invite else None
    named = [name for name in limits.__struct_fields__ if getattr(options, name, None)]
    network = NetworkOptions.read(options.proxy, options.ca_file, options.proxy_file)
    joined = install(home, invite, options.name, options.owner, limits, named, options.replace, network)
    return _enrolled(home, joined, options.owner, "The service is started, and starts with the machine.")


def _uninstall(options: argparse.Namespace) -> Shown:
    from sealrun_agent.services.setup import uninstall

    home = Home.locate()
    uninstall(home, options.purge)
    kept = str(home.path) if home.identity.exists() else None
    rest = f"The identity and journal stay in {kept}." if kept else "Revoke the device on its server."
    return {"installed": False, "kept": kept}, [f"The service is removed. {rest}"]


def _limits(options: argparse.Namespace) -> LocalLimits:
    max_risk = Risk.HIGH if options.max_risk is None else choose(Risk, "--max-risk", options.max_risk)
    return LocalLimits(max_risk, options.allow_drafts, options.user_account)


def _enrolled(home: Home, joined: "Joined | None", owner_named: str, next_step: str) -> Shown:
    publish_if_stopped(home)
    now = Status.read(home)
    lines = [f"Enrolled as {now.name} at {now.url}. {next_step}"]
    if joined and joined.owner:
        lines.append(f"Its owner is {visible(joined.owner)}.")
    elif owner_named:
        why = (
            f"the server has no active person {quoted(owner_named)}" if joined else "it was already enrolled"
        )
        lines.append(f"Its owner was not set, because {why}. An admin can use `sealrun device owner`.")
    set_aside = joined.set_aside if joined else None
    if set_aside:
        lines.append(
            f"The earlier identity and journal are in {set_aside}. Revoke that device on its server."
        )
    extras = {"set_aside": set_aside and str(set_aside), "owner": (joined and joined.owner) or None}
    return {**msgspec.to_builtins(now), **extras}, lines


def _run(_: argparse.Namespace) -> Shown:
    from sealrun_agent.service import run_until_stopped

    run_until_stopped(Home.locate())
    return {"stopped": True}, []


if sys.platform == "win32":

    def _service(options: argparse.Namespace) -> Shown:
        from sealrun_agent.services.windows import host_service

        host_service(options.home and Home(options.home))
        return {"stopped": True}, []


def _status(_: argparse.Namespace) -> Shown:
    summary = Summary.for_outsider()
    now = summary.status if summary else Status.read(Home.locate())
    return msgspec.to_builtins(now), now.lines()


def _history(options: argparse.Namespace) -> Shown:
    if not 1 <= options.limit <= _LONGEST_HISTORY:
        raise Invalid(f"--limit cannot be {options.limit}. Give a number from 1 to {_LONGEST_HISTORY}.")
    if summary := Summary.for_outsider():
        entries = summary.history[: options.limit]
    else:
        entries = read_history(_enrolled_home("read its history"), options.limit)
    return msgspec.to_builtins(entries), history_lines(entries)


def _pause(_: argparse.Namespace) -> Shown:
    return _set_paused(True), ["Paused. No tool starts until `sealrun-agent resume`; running ones finish."]


def _resume(_: argparse.Namespace) -> Shown:
    return _set_paused(False), ["Resumed. The device takes orders again."]


def _set_paused(paused: bool) -> object:
    home = _enrolled_home("pause or resume it")
    set_paused(home, paused)
    publish_if_stopped(home)
    return {"paused": paused}


def _doctor(_: argparse.Namespace) -> NoReturn:
    from sealrun_agent.doctor.examination import examine

    checks = examine(_own_home("test it"))
    passed = all(check.verdict != "failed" for check in checks)
    _show({"ok": passed, "checks": msgspec.to_builtins(checks)}, [check.line() for check in checks])
    sys.exit(0 if passed else 1)


def _own_home(purpose: str) -> Home:
    if closed := closed_home():
        raise Forbidden(
            f"The device agent in {closed.path} belongs to another account, and only an administrator may "
            f"{purpose}. Run the command with sudo, or in a terminal that runs as administrator."
        )
    return Home.locate()


def _enrolled_home(purpose: str) -> Home:
    home = _own_home(purpose)
    Identity.load(home)
    return home


def _parser() -> _Parser:
    parser = _Parser(
        prog="sealrun-agent",
        description="Runs signed tools on this device. SEALRUN_AGENT_HOME names its folder.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, action: Callable[[argparse.Namespace], Shown], summary: str) -> _Parser:
        added = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        added.add_argument("--json", action="store_true", help="print one JSON value")
        added.set_defaults(action=action)
        return added

    enroll = command("enroll", _enroll, "Join a server, with limits that it cannot change.")
    enroll.add_argument("invite", metavar="INVITE", help="the text from `sealrun device invite`")
    install = command("install", _install, "Enrol, unless already enrolled, and start as a service.")
    install.add_argument("invite", metavar="INVITE", nargs="?", help="needed only to enrol")
    for joining in (enroll, install):
        option, proxy = joining.add_argument, joining.add_mutually_exclusive_group().add_argument
        option("--name", help="the device's name (default: its host name)")
        option(
            "--owner", metavar="PERSON", type=str.strip, default="", help="whose it is, if the invite allows"
        )
        option("--max-risk", metavar="RISK", help=f"refuse tools above it: {', '.join(Risk)}")
        option("--allow-drafts", action="store_true", help="run unsigned drafts too; for test devices only")
        option("--user-account", metavar="ACCOUNT", help="who `user` tools run as where nobody signs in")
        proxy("--proxy", metavar="URL", help="http://[USER:PASSWORD@]HOST:PORT (default: the system's proxy)")
        proxy("--proxy-file", metavar="FILE", help="read that URL from a file, where `ps` cannot show it")
        option("--ca-file", metavar="FILE", help="also trust this authority, for a proxy that inspects TLS")
        option("--replace", action="store_true", help="enrol anew; the old identity and journal are kept")
    uninstall = command("uninstall", _uninstall, "Stop and remove the service.")
    uninstall.add_argument("--purge", action="store_true", help="delete the identity and journal too")
    command("run", _run, "Take orders from the server, in the foreground, until stopped.")
    command("status", _status, "Show this device's enrolment, limits and link to the server.")
    if sys.platform == "win32":
        # Without help it is not listed: only the service manager runs it.
        service = commands.add_parser("service", allow_abbrev=False)
        service.add_argument("--home", type=Path)
        service.set_defaults(action=_service)
    option = command("history", _history, "Show what ran here, for whom, and how it ended.").add_argument
    option("--limit", type=int, default=50, metavar="N", help="how many of the latest runs (default: 50)")
    command("pause", _pause, "Refuse every order until `resume`, even after a restart.")
    command("resume", _resume, "Take orders again.")
    command("doctor", _doctor, "Test this device, and say what to mend.")
    return parser


def _show(value: object, lines: list[str]) -> None:
    # Not from the parsed options: a mistake in those is reported as JSON too.
    for line in [json.dumps(value)] if "--json" in sys.argv[1:] else lines:
        print(visible(line))


def _fail(code: str, message: str, exit_code: int = 1) -> NoReturn:
    print(visible(message), file=sys.stderr)
    _show({"error": {"code": code, "message": visible(message)}}, [])
    sys.exit(exit_code)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    options = _parser().parse_args(sys.argv[1:] or ["--help"])
    try:
        _show(*options.action(options))
    except SealrunError as error:
        _fail(error.code, error.message)
    except OSError as error:
        _fail(
            "error",
            f"The device agent cannot use its folder: {error}. Check the disk, run the command as the "
            "folder's owner, or set SEALRUN_AGENT_HOME to another folder.",
        )
    except KeyboardInterrupt:
        _fail("interrupted", "Interrupted. It is safe to run the same command again.", exit_code=130)


if __name__ == "__main__":
    main()
