"""The fresh process in which one cell runs: coordinator and worker in one, with the engine as its child."""

import json
import sys

from pact_hardware.network import leave_network

if __name__ == "__main__":
    # The order comes only once the meter and the ceiling are in place.
    order = json.load(sys.stdin)
    if order.pop("offline"):
        leave_network()
    # After that, since some libraries start threads when they are imported.
    from pact_grid.measure.load import put_under_load

    put_under_load(**order)
