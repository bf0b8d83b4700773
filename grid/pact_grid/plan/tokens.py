"""The tokens of prompts, from the length of their text."""

from pact.evals.cases import CaseSet
from pact.ir.strategy import Strategy

CHARACTERS_PER_TOKEN = 4
JUDGE_PROMPT = 200
_TOKENS_PER_MESSAGE = 5


def fixed_tokens(strategy: Strategy) -> float:
    """The tokens of the first call, less the case's own text."""
    said = [strategy.instructions, *(text for example in strategy.examples for text in (example.input, example.output))]
    said += [function.model_dump_json() for function in strategy.functions.values()]
    said += [skill.description if strategy.runs_tools else skill.body for skill in strategy.skills.values()]
    picked, each = (strategy.picking.shown, strategy.picking.characters) if strategy.picking else (0, 0)
    characters = sum(map(len, said)) + picked * each
    return characters / CHARACTERS_PER_TOKEN + _TOKENS_PER_MESSAGE * (len(said) + 2 * picked + 1)


def prompt_tokens(strategy: Strategy, cases: CaseSet) -> float:
    """The tokens of the first call for an average case."""
    return fixed_tokens(strategy) + cases.characters / len(cases) / CHARACTERS_PER_TOKEN
