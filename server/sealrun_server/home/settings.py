"""Server settings: `settings.toml` in the data folder, overridden by SEALRUN_* variables."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    Field,
    IPvAnyNetwork,
    SecretStr,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict, SettingsError

from sealrun_server.home.folder import Folder
from sealrun_server.home.settings_file import read_settings_file
from sealrun_shared.errors import Invalid, NotFound, did_you_mean
from sealrun_shared.invite import check_server_url, is_loopback

DEFAULT_PORT = 8470
GOOGLE_ISSUER = "https://accounts.google.com"


def _check_endpoint(url: str, info: ValidationInfo) -> str:
    """As a server's URL, with a path."""
    origin, path = re.findall(r"(?s)^([^/]*/{0,2}[^/]*)(.*)", url.strip())[0]
    if not re.fullmatch(r"[\w./~%-]*", path) or set(origin) & set("@?#"):
        remedy = "Put a key in assistant_key." if info.field_name == "assistant_url" else "Remove the rest."
        raise Invalid(f"Setting '{info.field_name}' takes only a host and a path. {remedy}")
    return f"{check_server_url(origin)}{path}"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SEALRUN_", frozen=True, env_ignore_empty=True)

    url: Annotated[str, AfterValidator(check_server_url)]
    listen_host: str | None = None
    listen_port: int | None = Field(None, ge=1, le=65535)
    tls_certificate: Path | None = None
    tls_key: Path | None = None
    # A private authority behind that certificate or the proxy's. Invites pin it.
    tls_authority: Path | None = None
    trusted_proxies: list[IPvAnyNetwork] = []
    database_url: str | None = None
    max_timeout: int = Field(300, ge=1, le=86_400)
    approval_seconds: int = Field(86_400, ge=1, le=86_400)
    notify_urls: list[SecretStr] = []
    # Hosts on the server's own network that may serve client ID metadata documents.
    oauth_internal_hosts: list[str] = []
    # Private authorities that connectors, token providers and web_fetch trust beside the system's.
    connector_authorities: Path | None = None
    web_fetch_hosts: list[str] = ["*"]
    web_fetch_internal_hosts: list[str] = []
    requests_per_second: int = Field(1000, ge=1)
    # These five are for each person, together with their AI clients.
    max_waiting_requests: int = Field(100, ge=1)
    max_unfinished_runs: int = Field(1000, ge=1)
    max_fleet_runs: int = Field(50, ge=1)
    max_flows: int = Field(100, ge=1)
    max_model_steps_per_hour: int = Field(2000, ge=1)
    output_retention_days: int = Field(30, ge=1, le=36_500)
    argument_retention_days: int | None = Field(None, ge=1, le=36_500)
    run_retention_days: int | None = Field(None, ge=1, le=36_500)
    proposal_retention_days: int | None = Field(None, ge=1, le=36_500)
    # What a bearer token may hold. Kept out of repr, and so out of logs.
    metrics_token: str | None = Field(None, min_length=16, pattern=r"^[!-~]+$", repr=False)
    assistant_model: str | None = Field(None, min_length=1)
    assistant_api: Literal["anthropic", "openai"] | None = None
    assistant_url: Annotated[str, AfterValidator(_check_endpoint)] | None = None
    assistant_key: str | None = Field(None, pattern=r"^[!-~]+$", repr=False)
    assistant_seconds: int = Field(300, ge=1, le=3600)
    sso_issuer: Annotated[str, AfterValidator(_check_endpoint)] | None = None
    sso_client_id: str | None = Field(None, pattern=r"^[!-~]+$")
    sso_client_secret: str | None = Field(None, pattern=r"^[!-~]+$", repr=False)
    sso_label: str = Field("single sign-on", min_length=1, max_length=40)
    sso_extra_scopes: list[Annotated[str, Field(pattern=r"^[!-~]+$")]] = []
    sso_name_claim: str = Field("email", min_length=1)
    sso_groups_claim: str = Field("groups", min_length=1)
    sso_domain: Annotated[str, AfterValidator(str.lower)] | None = None
    # Both are keyed by the provider's group.
    sso_roles: dict[str, list[Literal["admin", "builder", "approver", "operator", "member"]]] = {}
    sso_groups: dict[str, list[str]] = {}
    sso_recheck_seconds: int = Field(600, ge=1, le=1200)

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings

    @model_validator(mode="after")
    def _refuse_clear_text(self) -> Self:
        if (self.tls_certificate is None) != (self.tls_key is None):
            raise Invalid("Give tls_certificate and tls_key together.")
        if self.url.startswith("http:") and (self.tls_certificate or not is_loopback(self.bind_host)):
            raise Invalid("An http:// URL is served on loopback only, without a certificate. Use https://.")
        return self

    @model_validator(mode="after")
    def _refuse_half_a_model(self) -> Self:
        # Guessing would send the key and the drafts to the wrong company.
        if self.assistant_model and not self.assistant_api:
            raise Invalid("With assistant_model, set assistant_api to anthropic or openai.")
        if self.assistant_model and not (self.assistant_key or self.assistant_url):
            raise Invalid("With assistant_model, set assistant_key, or assistant_url for a local model.")
        return self

    @model_validator(mode="after")
    def _refuse_half_a_provider(self) -> Self:
        needed = (self.sso_issuer, self.sso_client_id, self.sso_client_secret)
        if any(needed) and not all(needed):
            raise Invalid("Give sso_issuer, sso_client_id and sso_client_secret together.")
        if self.sso_issuer == GOOGLE_ISSUER and not self.sso_domain:
            raise Invalid("Anyone can have a Google account. Set sso_domain to your Workspace domain.")
        return self

    @property
    def hostname(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def serves_tls(self) -> bool:
        """False where a named reverse proxy ends TLS instead."""
        return self.url.startswith("https:") and (bool(self.tls_certificate) or not self.trusted_proxies)

    @property
    def has_own_authority(self) -> bool:
        return self.serves_tls and not self.tls_certificate

    @property
    def bind_host(self) -> str:
        """An empty string stands for every address."""
        if self.listen_host is not None:
            return self.listen_host
        if is_loopback(self.hostname):
            return self.hostname
        return "127.0.0.1" if self.behind_proxy and self._proxies_are_local else ""

    @property
    def bind_port(self) -> int:
        if self.behind_proxy:
            return self.listen_port or DEFAULT_PORT
        return self.listen_port or urlsplit(self.url).port or (443 if self.serves_tls else 80)

    @property
    def behind_proxy(self) -> bool:
        return self.url.startswith("https:") and not self.serves_tls

    @property
    def _proxies_are_local(self) -> bool:
        return all(network.is_loopback for network in self.trusted_proxies)


def load_settings(folder: Folder) -> Settings:
    try:
        values = read_settings_file(folder.settings)
    except FileNotFoundError:
        raise NotFound(
            f"There is no server in {folder.path}. Run `sealrun init`, or point SEALRUN_HOME at its folder."
        ) from None
    return parse_settings(values)


def parse_settings(values: dict[str, Any]) -> Settings:
    for name in values.keys() - Settings.model_fields.keys():
        raise Invalid(f"There is no setting '{name}'.{did_you_mean(name, Settings.model_fields)}")
    try:
        return Settings(**values)
    except ValidationError as error:
        problems = (f"Setting '{problem['loc'][0]}': {problem['msg']}." for problem in error.errors())
        raise Invalid(" ".join(problems)) from error
    except SettingsError as error:
        raise Invalid(f"A SEALRUN_ variable cannot be read ({error}). Write a list as JSON.") from error
