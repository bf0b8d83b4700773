"""The environment variable that names a host's file. It lies apart so that `pact --help` loads no document's type."""

HOST_VARIABLE = "PACT_HOST"
