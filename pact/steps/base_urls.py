"""The environment variables from which a program's clients take their servers, and which PACT points at itself."""

import re

OPENAI_VARIABLES = ("OPENAI_BASE_URL", "OPENAI_API_BASE")
ANTHROPIC_VARIABLES = ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL")
AZURE_VARIABLES = ("AZURE_OPENAI_ENDPOINT", "AZURE_API_BASE")
"""That of OpenAI's libraries, and LiteLLM's."""

_ANY = re.compile(rf"\b(?:{'|'.join((*OPENAI_VARIABLES, *ANTHROPIC_VARIABLES, *AZURE_VARIABLES))})\b", re.IGNORECASE)


def names_base_url(text: str) -> bool:
    """Whether a text names one of them. A class of settings does so in lower case."""
    return bool(_ANY.search(text))
