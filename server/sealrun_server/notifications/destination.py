"""One place that notifications go to. Its URL is a secret, so it is only ever named by its position."""

import asyncio
import contextlib
import logging
import threading
from concurrent.futures import Future

from sealrun_server.notifications.notice import Notice
from sealrun_shared.errors import Invalid

SEND_SECONDS = 30


class Destination:
    def __init__(self, position: int, url: str) -> None:
        # Imported here, so that a server without notifications does not pay for it.
        import apprise

        # Their messages quote URLs and the answers of services.
        for name in ("apprise", "urllib3"):
            logging.getLogger(name).propagate = False
            logging.getLogger(name).handlers = [logging.NullHandler()]
        # With a timeout of its own, Apprise would send from a thread pool that the process waits for at exit.
        asset = apprise.AppriseAsset(
            app_id="Sealrun", app_desc="Sealrun", image_url_mask="", image_url_logo="", service_timeout=0
        )
        plugin = None
        with contextlib.suppress(Exception):
            plugin = apprise.Apprise.instantiate(url.strip(), asset=asset)
        if plugin is None:
            raise Invalid(
                f"Setting 'notify_urls': URL number {position} is not one that Apprise can use. "
                "Check its scheme and its tokens against Apprise's page for that service."
            )
        self.position = position
        self.service = str(plugin.service_name)
        self._markdown = plugin.resolve_format(apprise.NotifyFormat.TEXT) == apprise.NotifyFormat.MARKDOWN
        self._apprise = apprise.Apprise(plugin, asset=asset)
        self._turn = threading.Lock()

    async def send(self, notice: Notice) -> bool:
        """One attempt, in a daemon thread: one that hangs holds up neither a thread pool nor the exit."""
        sent: Future[bool] = Future()
        sent.set_running_or_notify_cancel()
        threading.Thread(
            target=lambda: sent.set_result(self._send(notice)), name="notify", daemon=True
        ).start()
        try:
            return await asyncio.wait_for(asyncio.wrap_future(sent), SEND_SECONDS)
        except TimeoutError:
            return False

    def _send(self, notice: Notice) -> bool:
        # Behind an attempt that never ends, later ones give up instead of piling up.
        if not self._turn.acquire(timeout=SEND_SECONDS / 2):
            return False
        body, body_format = (
            (notice.as_markdown(), "markdown") if self._markdown else (notice.as_text(), "text")
        )
        try:
            return bool(self._apprise.notify(body, notice.title, body_format=body_format))
        except Exception:
            # Its text could hold the URL.
            return False
        finally:
            self._turn.release()
