"""What forked `sealrun` processes find already done."""

import gc
import importlib

from argon2 import PasswordHasher, profiles

from sealrun_server.access import passwords
from sealrun_server.catalog.builtins import read_library

for name in ("doors.serve", "doors.cli.app", "operations.installation.restore"):
    importlib.import_module(f"sealrun_server.{name}")
for name in ("httpcore2", "alembic.command", "sqlalchemy.dialects.postgresql.psycopg", "psycopg"):
    importlib.import_module(name)
read_library()
# Tests check hundreds of passwords. Those that are marked `fresh` get the real cost.
passwords._ARGON2 = PasswordHasher.from_parameters(profiles.CHEAPEST)
# Or each child's collector would touch, and so copy, every page.
gc.freeze()
