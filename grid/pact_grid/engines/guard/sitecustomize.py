"""Python imports this as an engine starts."""

import os
from importlib import import_module
from importlib.util import find_spec

if os.environ.get("PACT_GUARD_UVICORN") and find_spec("uvicorn"):
    import_module("pact_guard").guard_uvicorn()
