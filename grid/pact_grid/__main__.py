"""`python -m pact_grid`: the `pact` command."""

from pact_grid.cli import main

main()
