"""Chromium for the console's tests, and the checks that every page must pass."""

import contextlib
import os
import shutil
from pathlib import Path

import pytest
from playwright.async_api import async_playwright

AXE = Path(__file__).parents[2] / "node_modules/axe-core/axe.min.js"
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 375, "height": 740}
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@contextlib.asynccontextmanager
async def running_browser():
    # The shell draws the same pages with half of the work.
    program = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    if program is None or not AXE.exists():
        pytest.skip("needs chromium on PATH, and npm when the project is installed")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program, args=_QUIET)
        yield browser
        await browser.close()


async def new_page(browser, site, faults):
    """Not signed in. Script errors, CSP violations and requests to other hosts are added to `faults`."""
    context = await browser.new_context(base_url=site.url, viewport=DESKTOP)
    context.on("weberror", lambda error: faults.append(str(error.error)))
    context.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    context.on("request", lambda sent: sent.url.startswith((site.url, "blob:")) or faults.append(sent.url))
    return await context.new_page()


async def sign_in(page, api):
    await page.goto(api.post("sign-in-links")["url"])
    await page.get_by_role("button", name="Sign in with this link").click()
    await page.wait_for_url("/")


async def check_page(page, name):
    """Accessible in light and dark, and no wider than a phone."""
    # Evaluated through the debugger, which the page's own policy does not bind.
    await page.evaluate(AXE.read_text())
    for scheme, size, label in (("dark", PHONE, "phone"), ("light", DESKTOP, "desktop")):
        await page.emulate_media(color_scheme=scheme)
        await page.set_viewport_size(size)
        if folder := os.environ.get("SEALRUN_SCREENSHOTS"):
            await page.screenshot(path=Path(folder, f"{name}-{label}.png"), full_page=True, caret="initial")
        found = (await page.evaluate("axe.run({preload: false})"))["violations"]
        assert [(each["id"], each["nodes"][0]["html"]) for each in found] == [], f"{name}, {label}"
        assert await page.evaluate("document.documentElement.scrollWidth") <= size["width"], (
            f"{name}, {label}"
        )


async def add_authenticator(page):
    """A virtual one that is always touched. Gives a function that sends it a WebAuthn debugger command."""
    debugger = await page.context.new_cdp_session(page)
    await debugger.send("WebAuthn.enable")
    able = dict.fromkeys(("hasResidentKey", "hasUserVerification", "isUserVerified"), True)
    options = {"protocol": "ctap2", "transport": "internal", **able}
    which = await debugger.send("WebAuthn.addVirtualAuthenticator", {"options": options})
    return lambda command, **values: debugger.send(f"WebAuthn.{command}", which | values)


async def add_passkey(page, name="Laptop"):
    await page.goto("/account")
    await page.get_by_label("Name of the new passkey").fill(name)
    await page.get_by_role("button", name="Add a passkey").click()
    await page.get_by_role("cell", name=name).wait_for()
