"""Importing this does once what most commands would do. A fork server imports it for all of its forks."""

from functools import cache

import typer

from pact.ir.profile import built_in_profile, built_in_tiers
from pact_catalog import built_in_models
from pact_catalog.hosted import table_entry
from pact_grid.cli.app import app

# Typer builds the whole tree of commands at each call, which takes longer than most commands do.
typer.main.get_command = cache(typer.main.get_command)
typer.main.get_command(app)
built_in_profile(), built_in_tiers(), built_in_models(), table_entry("openai/gpt-4o")
