"""What `sealrun-agent status` shows."""

import logging
from typing import Self

import msgspec
from msgspec import Struct

from sealrun_agent.home import Home, write_durably
from sealrun_agent.identity import Identity
from sealrun_agent.keyring import Keyring
from sealrun_agent.local_limits import LimitsInForce
from sealrun_shared import __version__
from sealrun_shared.text import visible
from sealrun_shared.tool import Risk, Role

log = logging.getLogger(__name__)


class LinkState(Struct, frozen=True):
    """Left in the folder by the running device agent."""

    connected: bool = False
    problem: str | None = None
    transport: str | None = None
    trust_problem: str | None = None

    @classmethod
    def load(cls, home: Home) -> Self:
        try:
            return msgspec.json.decode(home.link_state.read_bytes(), type=cls)
        except (FileNotFoundError, msgspec.DecodeError):
            return cls()

    def save(self, home: Home) -> None:
        try:
            write_durably(home.link_state, msgspec.json.encode(self))
        except OSError as error:
            log.warning("The link's state cannot be saved, so `status` is out of date: %s", error)


def trust_problem(home: Home, identity: Identity) -> str | None:
    """What the device knows by itself, or else what it found when it last compared with the server."""
    return Keyring(home, identity).problem(None) or LinkState.load(home).trust_problem


class Status(Struct, frozen=True):
    device: str
    name: str
    url: str
    running: bool
    connected: bool
    transport: str | None
    problem: str | None
    paused: bool
    policy_problem: str | None
    max_risk: Risk
    roles: list[Role]
    tools: tuple[str, ...] | None
    ask_first: bool
    allow_drafts: bool
    user_account: str | None
    trust_version: int
    home: str
    version: str
    trust_problem: str | None = None

    @classmethod
    def read(cls, home: Home) -> Self:
        identity = Identity.load(home)
        running, link = home.is_claimed(), LinkState.load(home)
        in_force = LimitsInForce.read(home, identity.limits)
        return cls(
            device=identity.device,
            name=identity.name,
            url=identity.url,
            running=running,
            connected=running and link.connected,
            transport=link.transport if running else None,
            problem=link.problem,
            paused=in_force.facts.paused,
            policy_problem=in_force.fault,
            max_risk=in_force.facts.max_risk,
            roles=sorted(in_force.facts.roles),
            tools=in_force.facts.tools,
            ask_first=in_force.facts.asks_first,
            allow_drafts=identity.limits.allow_drafts,
            user_account=identity.limits.user_account,
            trust_version=identity.followed_trust.document.version,
            trust_problem=trust_problem(home, identity),
            home=visible(str(home.path)),
            version=__version__,
        )

    def lines(self) -> list[str]:
        if not self.running:
            state = "not running; start it with `sealrun-agent run`"
        else:
            state = f"connected by {self.transport}" if self.connected else "running, not connected"
        rows = {
            "Device": f"{self.name} ({self.device})",
            "Server": self.url,
            "State": state,
            "Last problem": self.problem,
            "Paused": "yes; no tool starts until `sealrun-agent resume`" if self.paused else None,
            "Policy": self.policy_problem,
            "Highest risk": self.max_risk,
            "Roles": ", ".join(self.roles) or "none",
            "Tools": "any" if self.tools is None else ", ".join(self.tools) or "none",
            "Asks first": "before each changing tool" if self.ask_first else "no",
            "Drafts": "allowed" if self.allow_drafts else "refused",
            "User account": self.user_account,
            "Trust document": f"version {self.trust_version}",
            "Trust problem": self.trust_problem,
            "Folder": self.home,
            "Version": self.version,
        }
        return [f"{label + ':':<16}{value}" for label, value in rows.items() if value]
