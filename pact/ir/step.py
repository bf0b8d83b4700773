"""How one step of an existing program is told among its calls of a model."""

from pact.ir.document import Document, Names


class StepTemplate(Document):
    """What all calls of one step share. `{{ name }}` stands for any text, and the rest must be there as it is."""

    system: str = ""
    """The step's system messages, joined as paragraphs."""
    user: str = "{{ input }}"
    """The user's first message after the `examples`."""
    examples: tuple[tuple[str, str], ...] = ()
    """Each exchange that comes before that in every call: the user's message, and the assistant's."""
    tools: Names = ()
    """The names of the tools that it offers."""
    output: str = ""
    """The name of its `response_format`, and the fields of its schema."""
    offer: str = ""
    """The digest of its whole `tools`, `tool_choice` and `response_format`. Where it is given, a call must have it."""
    baseline: str = ""
    """The digest of the strategy that sends the captured requests. The captured answers stand for that one's."""
