"""A skill in the `SKILL.md` convention, which Goose and Claude Code share.

The folder is copied to `skills/NAME/`, less hidden files and links that leave it: at most 1,000 files and 32 MiB. The
import adds the agent `NAME`, which has only that skill, so that it can be graded. The model can read a skill's scripts,
and cannot run them. A copy is not executable.
"""

from pact.exchange.importer import Draft, Given, portable_name
from pact_adapters.importers.agent_files.markdown import finish_agent, kind_of, markdown_tree
from pact_adapters.importers.agent_files.skills import copy_skill


class GooseSkillImporter:
    """The format `goose-skill`: reads a skill, and makes an agent that has only that skill."""

    def recognises(self, given: Given) -> bool:
        return kind_of(given) == "goose-skill"

    def read(self, given: Given, draft: Draft) -> None:
        root = draft.read(markdown_tree(given))
        if draft.name == "skill":
            draft.name = portable_name(root["frontmatter"]["name"].text() or given.path.resolve().parent.name, "skill")
        copy_skill(draft, given, root, draft.name)
        # Only an agent can be graded. On `react` it reads the skill when it needs it, as Goose does.
        draft.home(root, "agents", draft.name).update(skills=[draft.name], loop="react")
        draft.notes.append(f"the agent `{draft.name}` has only this skill; any other can name it in `skills`")
        finish_agent(draft)
