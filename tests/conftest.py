import sys

from hypothesis import HealthCheck, settings

from tests.support import forking

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

SYSTEM_MARKERS = {"linux", "macos", "windows", "posix"}
THIS_SYSTEM = {"linux": {"linux", "posix"}, "darwin": {"macos", "posix"}, "win32": {"windows"}}[sys.platform]


def pytest_collection_modifyitems(config, items):
    """Tests for another operating system are deselected, so that a skip always means a missing program."""
    elsewhere = {
        item for item in items if ({mark.name for mark in item.iter_markers()} & SYSTEM_MARKERS) - THIS_SYSTEM
    }
    elsewhere |= {
        item for item in items if item.get_closest_marker("one_database") and "[postgresql" in item.name
    }
    config.hook.pytest_deselected(items=list(elsewhere))
    items[:] = [item for item in items if item not in elsewhere]
    # Wine's tests take turns, so at the end of a run they would leave a core idle.
    items.sort(key=lambda item: item.path.parent.name != "wine")


def pytest_runtest_setup(item):
    forking.is_wanted = sys.platform == "linux" and not item.get_closest_marker("fresh")
