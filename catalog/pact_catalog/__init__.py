"""The built-in catalogue of models."""

from collections.abc import Iterator, Mapping
from functools import cache
from importlib.resources import files

import yaml

from pact.ir.model import Model
from pact_catalog.hosted import table_entry


class _BuiltIn(Mapping[str, Model]):
    """Lists the open chat models. It also knows the embedders, and each `provider/model` of LiteLLM."""

    def __init__(self, listed: Mapping[str, Model], embedders: Mapping[str, Model]) -> None:
        self._listed = listed
        self._known = {**embedders, **listed}

    def __getitem__(self, name: str) -> Model:
        return Model(provider=name) if "/" in name and table_entry(name) else self._known[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._listed)

    def __len__(self) -> int:
        return len(self._listed)


@cache
def built_in_models() -> Mapping[str, Model]:
    """The models that PACT knows without a workspace, by id."""
    entries = yaml.load((files(__name__) / "models.yaml").read_bytes(), yaml.CSafeLoader)
    groups = entries["models"], entries["embedders"]
    return _BuiltIn(*({name: Model.model_validate(entry) for name, entry in group.items()} for group in groups))
