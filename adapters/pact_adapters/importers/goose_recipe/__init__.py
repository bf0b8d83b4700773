"""A recipe of Goose, in YAML or JSON."""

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
