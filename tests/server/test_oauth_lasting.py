"""OAuth connections across replicas, a move to PostgreSQL, and a restore."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.installation import running_installation
from tests.support.oauth import App, console_of, error, works
from tests.support.postgres import needs_postgres


@needs_postgres
@pytest.mark.posix
def test_a_connection_survives_a_move_and_rotates_once_across_replicas(own_site, cluster):
    site = own_site
    here = App(site)
    tokens = here.connect(console_of(site, site.api))
    site.server.stop()
    site.json("move-to-postgres", cluster.new_database())
    site.start()
    assert works(site, tokens)
    second = site.add_replica(start=False)
    # As behind a load balancer: one URL, two ports.
    second.server._environment["SEALRUN_URL"] = site.url
    second.start()
    there = App(second, client_id=here.id)
    tokens = there.refresh(tokens).raise_for_status().json()
    assert works(site, tokens) and works(second, tokens)

    with ThreadPoolExecutor(2) as pool:
        won, lost = sorted(
            pool.map(lambda app: app.refresh(tokens), (here, there)), key=lambda r: r.status_code
        )

    assert (won.status_code, error(lost)) == (200, "invalid_grant")
    assert not works(site, won.json()) and not works(second, won.json())


def test_a_restore_revives_no_token_and_the_app_can_be_authorized_again(database_settings, tmp_path):
    with running_installation(tmp_path, **database_settings()) as site:
        app, console = App(site), console_of(site, site.api)
        spent, code = app.connect(console), app.code(console)
        site.json("backup", tmp_path / "backup")
        newer = app.refresh(spent).json()
        site.server.stop()
        site.json("restore", tmp_path / "backup", "--replace")
        site.start()
        site.json("resume")

        for tokens in (spent, newer):
            assert not works(site, tokens)
            assert error(app.refresh(tokens)) == "invalid_grant"
        assert error(app.redeem(code)) == "invalid_grant"
        assert works(site, app.connect(console_of(site, site.api)))
        assert len(site.api.get("clients")) == 1
