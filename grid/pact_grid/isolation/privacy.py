"""Keeps libraries from calling out, and secrets and local paths out of what we record."""

import os
import re

from pact.secrets import held_secrets, without_secrets

NO_TELEMETRY = {
    "AUTOGEN_DISABLE_RUNTIME_TRACING": "true",
    "DO_NOT_TRACK": "1",
    # LangChain refuses to run with this on and the next off.
    "LANGCHAIN_TRACING": "false",
    "LANGSMITH_TRACING_V2": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_UPDATE_CHECK": "1",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_MODE": "PRODUCTION",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "VLLM_NO_USAGE_STATS": "1",
}

_LOCAL_FOLDERS = re.compile(r"(?<![\w:/.])/(?:[\w.@+-]+/){2,}(?!completions|messages)")


def disable_telemetry() -> None:
    """Stops libraries from reporting usage, fetching a table or reading `.env`. Call it before importing one."""
    os.environ.update(NO_TELEMETRY)


def scrub(text: str, *secrets: str) -> str:
    """An error's text, less `secrets`, whatever the environment holds as one, and the folders of a path."""
    return _LOCAL_FOLDERS.sub("…/", without_secrets(text, (*secrets, *held_secrets())))
