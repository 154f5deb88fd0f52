from pathlib import Path

import pytest
import pytest_asyncio
from playwright.async_api import expect

from tests.support.browser import new_page, running_browser, sign_in
from tests.support.installation import running_installation
from tests.support.processes import free_port

# Only a failure waits this long, and a busy machine should not cause one.
expect.set_options(timeout=60_000)


def pytest_collection_modifyitems(items):
    """The browser belongs to one event loop."""
    for item in items:
        if item.path.parent == Path(__file__).parent and pytest_asyncio.is_async_test(item):
            item.add_marker(pytest.mark.asyncio(loop_scope="session"), append=False)


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    # Passkeys need a host name.
    with running_installation(
        tmp_path_factory.mktemp("console"), url=f"http://localhost:{free_port()}"
    ) as made:
        yield made


@pytest.fixture(scope="session")
def device(site):
    return site.add_device("--allow-drafts")


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def chromium():
    async with running_browser() as running:
        yield running


@pytest_asyncio.fixture(loop_scope="session")
async def browser(chromium):
    """Unlike those of `open_as`, its pages may leave the server. They are closed after the test."""
    yield chromium
    for context in chromium.contexts:
        await context.close()


@pytest.fixture
def open_as(site, browser):
    """Opens a page, signed in as whoever that API belongs to; with None, as nobody."""
    faults = []

    async def open_page(person, at=site):
        page = await new_page(browser, at, faults)
        if person:
            await sign_in(page, person)
        return page

    yield open_page
    assert faults == []


@pytest_asyncio.fixture(loop_scope="session")
async def page(site, open_as):
    return await open_as(site.api)
