"""Writes the JSON Schemas: `python -m pact.ir.schemas FOLDER`."""

import ast
import inspect
import json
import sys
from functools import cache
from itertools import pairwise
from pathlib import Path

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import ModelSchema

from pact.ir.agent import Agent, Team, Variant
from pact.ir.document import Document
from pact.ir.graph import Graph
from pact.ir.host import HostEntries
from pact.ir.model import Model
from pact.ir.profile import Profile
from pact.ir.suite import Suite
from pact.ir.workspace import FORMAT, Workspace


@cache
def _classes_in(module: str) -> dict[str, ast.ClassDef]:
    statements = ast.parse(inspect.getsource(sys.modules[module])).body
    return {each.name: each for each in statements if isinstance(each, ast.ClassDef)}


class _WithDocstrings(GenerateJsonSchema):
    """Describes each field by its docstring. Pydantic's own option would parse the source in every command."""

    def model_schema(self, schema: ModelSchema) -> JsonSchemaValue:
        described = super().model_schema(schema)
        for kind in (kind for kind in schema["cls"].__mro__ if issubclass(kind, Document)):
            for pair in pairwise(_classes_in(kind.__module__)[kind.__name__].body):
                match pair:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        key = getattr(kind.model_fields.get(name), "alias", None) or name
                        described["properties"].get(key, {}).setdefault("description", inspect.cleandoc(text))
        return described


def described_schema(document: type[Document]) -> JsonSchemaValue:
    """The JSON Schema of a document or a check, in which each field has its docstring as its description."""
    return document.model_json_schema(schema_generator=_WithDocstrings)


def schema_files() -> dict[str, str]:
    """Each document's schema by file name. No top-level field is required: it may be a file of its own."""
    schemas = {}
    for document in (Workspace, Agent, Team, Variant, Suite, Model, Graph, Profile, HostEntries):
        schema = described_schema(document)
        schema.pop("required", None)
        header = {"$schema": "https://json-schema.org/draft/2020-12/schema", "$comment": FORMAT}
        schemas[f"{document.index_file}.schema.json"] = json.dumps(header | schema, indent=2) + "\n"
    return schemas


def write_schemas(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in schema_files().items():
        (folder / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    write_schemas(Path(sys.argv[1]))
