"""A device whose trust document is not the server's, in the console."""

import pytest
from playwright.async_api import expect

from sealrun_server.catalog.key_recovery import LEAP
from sealrun_shared import messages
from tests.support.browser import check_page
from tests.support.installation import running_installation
from tests.support.simulated_device import enrolled_device

pytestmark = pytest.mark.posix


async def test_a_device_that_is_ahead_shows_its_remedy_and_the_button_applies_it(open_as, tmp_path):
    with running_installation(tmp_path) as site:
        device = enrolled_device(site)
        await device.connect(trust_version=2)
        page = await open_as(site.api, at=site)
        await page.goto("/devices?attention=true")
        await expect(page.get_by_text("trust ahead")).to_be_visible()
        await page.get_by_role("link", name=device.name).click()
        await expect(page.get_by_text("the server has only 1")).to_be_visible()
        await check_page(page, "device-trust")

        page.once("dialog", lambda dialog: dialog.accept())
        await page.get_by_role("button", name="Recover the keys").click()

        assert (await device.next(messages.TrustUpdate)).served.version == 1 + LEAP
        await device.connect(trust_version=1 + LEAP)
        await page.reload()
        await expect(page.get_by_text("too old to report which keys it trusts")).to_be_visible()
