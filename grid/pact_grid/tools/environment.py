"""An agent's environment: one object of a Python class, whose public methods are tools."""

import asyncio
import inspect
import sys
from collections.abc import Callable, Collection
from copy import deepcopy
from functools import cache
from pathlib import Path
from types import MethodType
from typing import Any

import orjson
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from pact.ir.tool import Function, Tool
from pact.references import BadReference, function_in, shared_modules
from pact.secrets import without_secrets
from pact_grid.isolation.privacy import disable_telemetry
from pact_grid.tools.failures import is_refusal
from pact_grid.tools.live_tool import LiveTool, ToolOutput, ToolUnreachable
from pact_grid.tools.python import PythonFunction, called

_STATE = "state"


def tool_methods(kind: Any) -> dict[str, Callable[..., Any]]:
    """A class's public methods but `state`, without their `self`. What a library's base class brings is no tool."""
    if not isinstance(kind, type):
        raise ToolUnreachable("it is no class")
    libraries = {*sys.stdlib_module_names, "pydantic"}
    own = (base for base in reversed(kind.__mro__) if base.__module__.partition(".")[0] not in libraries)
    members = {name: member for base in own for name, member in vars(base).items()}
    return {
        name: member.__func__ if isinstance(member, staticmethod) else MethodType(member, kind)
        for name, member in members.items()
        if (inspect.isfunction(member) or isinstance(member, staticmethod))
        and not (name.startswith("_") or name in (_STATE, "model_post_init"))
    }


async def functions_of(kind: Any) -> dict[str, Function]:
    """The tools of an environment's class, as the model sees them."""
    found: dict[str, Function] = {}
    for name, method in tool_methods(kind).items():
        try:
            found |= await PythonFunction(name, Tool(), method).functions()
        except ToolUnreachable:
            fix = "give its arguments types of JSON, or start its name with `_`"
            raise ToolUnreachable(f"the signature of `{name}` has no JSON Schema; {fix}") from None
    if not found:
        raise ToolUnreachable("it has no public method to offer as a tool")
    return found


class LiveEnvironment(LiveTool):
    """One trial's environment. It has its own copy of the state and of the workspace's modules, so it shares nothing.

    It is made at its first use, and takes one call at a time.
    """

    def __init__(self, root: Path, ref: str, state: Any, secrets: Collection[str] = ()) -> None:
        """With None for `state`, the constructor gets no argument. `secrets` are kept out of what `state()` gives."""
        self._root, self._ref, self._first_state, self._secrets = root, ref, state, secrets
        self._modules = shared_modules(root).copy()
        self._object: Any = None
        self._in_order = asyncio.Lock()

    async def make_within(self, seconds: float) -> None:
        """Makes it ahead of a call, whose time is the agent's."""
        try:
            async with self._in_order, asyncio.timeout(seconds):
                await self._made()
        except TimeoutError:
            raise ToolUnreachable(f"the environment was not made within {seconds:g} s") from None

    async def functions(self) -> dict[str, Function]:
        return await functions_of(type(await self._made()))

    async def call(self, name: str, arguments: dict[str, Any]) -> ToolOutput:
        async with self._in_order:
            method = PythonFunction(name, Tool(), getattr(await self._made(), name), is_refusal)
            # The environment may keep an argument and change it, and the trial's record has the same object.
            return await method.call(name, deepcopy(arguments))

    async def state(self) -> Any:
        """What it holds now, as JSON. Its `state` may be a method or an attribute."""
        async with self._in_order:
            made = await self._made()
            try:
                value = getattr(made, _STATE)
                value = await called(value) if callable(value) else value
                text = _json(_any_type().dump_python(value)).decode()
            except (Exception, SystemExit) as error:
                raise ToolUnreachable(f"its `state()` failed: {type(error).__name__}: {error}") from None
        if value is None:
            raise ToolUnreachable("its `state()` gives nothing")
        return orjson.loads(without_secrets(text, self._secrets))

    async def close(self) -> None:
        self._object = None
        self._modules.close()

    async def _made(self) -> Any:
        if self._object is None:
            disable_telemetry()
            given = () if self._first_state is None else (deepcopy(self._first_state),)
            try:
                self._object = await called(lambda: function_in(self._modules, self._root, self._ref)(*given))
            except BadReference as error:
                raise ToolUnreachable(str(error).splitlines()[0]) from None
            except (Exception, SystemExit) as error:
                made_of = "of this `state`" if given else "with no `state`"
                raise ToolUnreachable(f"it cannot be made {made_of}: {type(error).__name__}: {error}") from None
        return self._object


@cache
def _any_type() -> TypeAdapter[Any]:
    return TypeAdapter(Any)


def _json(value: Any) -> bytes:
    """A set is sorted, since its order differs from one process to the next."""

    def plain(each: Any) -> Any:
        return sorted(each, key=_json) if isinstance(each, set | frozenset) else to_jsonable_python(each)

    return orjson.dumps(value, plain, orjson.OPT_NON_STR_KEYS)
