"""A custom agent of Goose: Markdown with front matter, or the JSON that Goose Desktop shares one as.

Its text becomes `instructions`, and its `provider` and `model` the agent's `model`.
"""

from pact.exchange.importer import Draft, Given
from pact_adapters.importers.agent_files import markdown
from pact_adapters.importers.models import provider_id
from pact_adapters.importers.restrictions import mark_restrictions


class GooseAgentImporter:
    """The format `goose-agent`: reads one agent's instructions and model."""

    def recognises(self, given: Given) -> bool:
        if given.path.suffix.lower() != ".json":
            return markdown.kind_of(given) == "goose-agent"
        root = given.look()
        return root["type"].value == "agent" and bool(root["name"] and root["content"])

    def read(self, given: Given, draft: Draft) -> None:
        is_json = given.path.suffix.lower() == ".json"
        root = draft.read(given.tree if is_json else markdown.markdown_tree(given))
        head, body = (root, root["content"]) if is_json else (root["frontmatter"], root["body"])
        draft.name = draft.name.removesuffix(".agent").removesuffix(".persona")
        agent = markdown.named_agent(draft, head, head["name"])
        if not head["name"].text():
            raise head.refusal("has no `name`, without which Goose does not load an agent", "add one")
        markdown.copy_texts(agent, description=head["description"], instructions=body)
        model, provider = head["model"], head["provider"]
        markdown.copy_goose_model(draft, agent, provider_id(provider.text(), model.text() or ""), model, provider)
        mark_restrictions(head)
        draft.notes.append("in Goose it would also have the session's extensions and skills; here it has none")
        markdown.finish_agent(draft)
