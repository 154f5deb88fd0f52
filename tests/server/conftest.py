"""Most tests share one installation for each database, and keep apart by making their own tools and clients."""

import pytest

from tests.support.installation import running_installation
from tests.support.postgres import needs_postgres, running_cluster
from tests.support.simulated_device import enrolled_device


@pytest.fixture(scope="session")
def cluster():
    # Nothing ends this one abruptly, so it need not wait for the disk.
    with running_cluster(options=["-c", "fsync=off"]) as running:
        yield running


@pytest.fixture(scope="session", params=["sqlite", pytest.param("postgresql", marks=needs_postgres)])
def database_settings(request):
    """A function that gives the settings for a new, empty database of each kind."""
    if request.param == "sqlite":
        return dict
    cluster = request.getfixturevalue("cluster")
    return lambda: {"database_url": cluster.new_database()}


@pytest.fixture(scope="session")
def site(database_settings, tmp_path_factory):
    # What one test leaves waiting must not use up the admin's room for the next.
    settings = {"max_waiting_requests": 10_000, "max_fleet_runs": 1000, **database_settings()}
    with running_installation(tmp_path_factory.mktemp("site"), **settings) as installation:
        yield installation


@pytest.fixture(scope="session")
def device(site):
    return site.add_device()


@pytest.fixture
def own_site(tmp_path):
    """For a test that kills, tampers with or reconfigures the server."""
    with running_installation(tmp_path) as installation:
        yield installation


@pytest.fixture
def away(site):
    """A device that is enrolled and offline."""
    return enrolled_device(site)
