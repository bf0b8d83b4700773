"""A recipe of Goose, in YAML or JSON.

It is recognised by `title` with `instructions` or `prompt`, also below `recipe`, as Goose Desktop saves it.

- `description`, `instructions` → the same.
- `prompt` → the hook `prompt`, which makes each user's message from the input.
- A parameter with a `default` → that value, written into the texts. One that is a key is dropped.
- One parameter with none → a case's input. With no such parameter, the input follows the prompt.
- Several with none → a case's input is a JSON object of them, which `contract.io.input` checks.
- `settings.goose_provider`, `goose_model`, `temperature` → `model`, `settings.temperature`.
- `settings.max_turns` → `max_steps`, at two steps a turn. Not with sub-recipes.
- `extensions` of type `stdio` and `streamable_http` → `tools`, with `available_tools` as `only`, and `timeout`.
- `response.json_schema` → `contract.io.output`.
- `sub_recipes`, with their `values` → an agent each, as `members`. The model asks one by calling the tool of its name,
  and gets its report as the user's next message.
- `retry` → a `loop` that starts afresh until the `checks` succeed. Each shell command is a tool, which an eval runs
  only with `--allow-tool`. Not with sub-recipes.

Instructions are the same for every case. So where they have a parameter with no default, the placeholder stays, and the
user's message ends with `NAME: VALUE`. A text is treated likewise if it has `{% for %}`, or a condition or filter on
such a parameter. The report lists both as preserved. A `file` parameter takes the file's content.

`extends` and `include` are refused: import what `goose run --recipe FILE --render-recipe` prints. A recipe may have
100,000 characters of templates, and 100 sub-recipes.

The templates are kept in `x-goose-source`. `recipe_dir` is the recipe's folder, whose other files are not copied.
"""

import re

from pact.errors import Place, refusal
from pact.exchange.importer import Draft, Given
from pact_adapters.importers.agent_files.markdown import finish_agent, named_agent
from pact_adapters.importers.goose_recipe.recipe import Recipe, add_sub_recipes, recipe_in

_INHERITS = re.compile(r"^\{%-?\s*(extends|include)\b", re.MULTILINE)


class GooseRecipeImporter:
    """The format `goose-recipe`: reads a recipe, with its sub-recipes."""

    def recognises(self, given: Given) -> bool:
        if not given.is_document:
            return False
        if _INHERITS.search(given.text):
            return True
        recipe = recipe_in(given.look())
        return bool(recipe["title"] and (recipe["instructions"] or recipe["prompt"]))

    def read(self, given: Given, draft: Draft) -> None:
        if found := _INHERITS.search(given.text):
            place = Place(str(given.path), given.text.count("\n", 0, found.start()) + 1)
            fix = "import what `goose run --recipe FILE --render-recipe` prints"
            raise refusal(place, f"`{found[1]}` makes this a template of a recipe, and no recipe", "bad-source", fix)
        root = draft.read(given.tree)
        named_agent(draft, root, recipe_in(root)["title"])
        recipe = Recipe(draft, root, draft.name, given.path.parent)
        recipe.translate()
        add_sub_recipes(recipe)
        recipe.add_limits()
        if not recipe.source["extensions"]:
            draft.notes.append("in Goose it would have your default extensions; here it has none")
        if "recipe_dir" in given.text:
            draft.notes.append("`recipe_dir` is written out as the recipe's folder, whose other files are not copied")
        finish_agent(draft)
