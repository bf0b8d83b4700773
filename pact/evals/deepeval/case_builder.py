"""A trial as the test case that DeepEval measures."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from deepeval.test_case import ConversationalTestCase, LLMTestCase, MCPServer, ToolCall, Turn
from deepeval.test_case.llm_test_case import ToolCallType

from pact.evals.cases import TURNS, Case, references, turn_text
from pact.evals.deepeval.media import Images, escape_placeholders, recorded_turns
from pact.evals.judge import fenced
from pact.evals.matching import example_of
from pact.evals.tool_checks import expected_tools
from pact.harness.events import Answer, ToolUse
from pact.harness.replies import ids_in
from pact.harness.thread import result_text
from pact.ir.functions import as_text
from pact.ir.media import text_in


class _DialogueTurn(NamedTuple):
    """One message of the conversation, with the tool calls that it made."""

    role: str
    text: str
    uses: tuple[ToolUse, ...] = ()


def offered_tools(answer: Answer) -> list[Any]:
    return [
        ToolCall(name=tool["name"], description=tool.get("description"), input_parameters=tool.get("parameters"))
        for tool in answer.tools
    ]


def retrieved(uses: Collection[ToolUse], tools: Collection[str]) -> list[str]:
    """The results of these tools, less those that hold nothing."""
    results = (use.result or "" for use in uses if use.name in tools and not use.failed)
    return [result for result in results if result.strip() not in ("", "[]", "{}", "null")]


@dataclass(frozen=True)
class DeepEvalCaseBuilder:
    """Builds DeepEval's test case from a case and its answer, with the parts that the metric `needs`."""

    case: Case
    answer: Answer
    needs: frozenset[str]
    judged: bool
    retrieved_by: Collection[str] = ()
    chatbot_role: str | None = None
    only_retrieving: bool = False
    """Leaves out the replies that retrieved nothing, for a metric that would give each of them a full score."""

    def single_turn(self, images: Images) -> Any:
        case, answer, fields = self.case, self.answer, self.case.fields
        shown = {
            name: images.placeholder(fields[name]) for name in ("input_image", "output_image") if name in self.needs
        }
        text = "" if shown and "actual_output" not in self.needs else self._graded(answer.text)
        wanted = expected_tools(case) if "expected_tools" in self.needs else []
        test_case = LLMTestCase(
            input=escape_placeholders(case.input) + shown.get("input_image", ""),
            actual_output=text + shown.get("output_image", ""),
            expected_output=self._expected(),
            retrieval_context=self.retrieval_context(),
            tools_called=[*map(self._call, answer.tool_uses)],
            expected_tools=[ToolCall(name=call.name, input_parameters=example_of(call.arguments)) for call in wanted],
            **self._shared(),
        )
        test_case.multimodal = bool(shown)
        test_case._trace_dict = self._trace()
        return test_case

    def conversation(self) -> Any:
        test_case = ConversationalTestCase(
            turns=recorded_turns(self.case, self.judged) if "call" in self.needs else self._turns(),
            expected_outcome=self._expected(),
            chatbot_role=self.chatbot_role or self._column("chatbot_role"),
            scenario=self._column("scenario"),
            **self._shared(),
        )
        test_case.multimodal = False
        return test_case

    def _expected(self) -> str | None:
        """A judge is shown every right answer. A metric that compares texts gets only `expected`."""
        return ("\nor\n".join(references(self.case)) if self.judged else self.case.expected) or None

    def _shared(self) -> dict[str, Any]:
        servers = [MCPServer("tools", available_tools=list(self.answer.tools))] if self._as_mcp else None
        texts = {name: self.texts(name) for name in ("context", "tags")}
        return {"mcp_servers": servers, "metadata": self._column("metadata"), **texts}

    @property
    def retrieves(self) -> bool:
        """Whether the passages are the agent's own, and not the case's."""
        return bool(self.retrieved_by or self.answer.searched)

    @property
    def _as_mcp(self) -> bool:
        return "mcp_servers" in self.needs

    def _column(self, name: str) -> Any:
        """A column, if this check asked for it: a case also carries the columns of the suite's other checks."""
        return self.case.fields.get(name) if name in self.needs else None

    def texts(self, name: str) -> list[str] | None:
        """The entries of a column that is a list, less blank ones."""
        return [text for entry in self._column(name) or () if (text := as_text(entry)).strip()] or None

    def retrieval_context(self, uses: Collection[ToolUse] | None = None) -> list[str] | None:
        """What the agent itself retrieved, in the whole trial or with one reply's `uses`; or else the case's column."""
        if "retrieval_context" not in self.needs:
            return None
        calls = (*self.answer.escapes, *(self.answer.tool_uses if uses is None else uses))
        own = [*self.answer.passages, *retrieved(calls, self.retrieved_by)]
        return [*map(self._graded, own)] or (None if self.retrieves else self.texts("retrieval_context"))

    def _graded(self, text: str) -> str:
        return fenced(escape_placeholders(text)) if self.judged and text else text

    def _call(self, use: ToolUse) -> Any:
        kind = ToolCallType.MCP if self._as_mcp else ToolCallType.FUNCTION
        return ToolCall(name=use.name, type=kind, input_parameters=use.arguments or {}, output=self._result(use))

    def _result(self, use: ToolUse) -> str | None:
        return None if use.result is None else self._graded(result_text(use.result, use.failed))

    def _dialogue(self) -> list[_DialogueTurn]:
        """The conversation, ending on the answer, which a loop or a schema may have made from the last message."""
        asked = self.case.fields.get(TURNS) or [{"role": "user", "content": self.case.input}]
        uses, logged, said = iter(self.answer.tool_uses), ids_in(asked), list[_DialogueTurn]()
        for each in self.answer.conversation or asked:
            if each.get("tool_call_id") in logged or not logged.isdisjoint(ids_in([each])):
                # A logged call is not the agent's. The judge reads it as part of the user's turn.
                before = said.pop().text + "\n" if said and said[-1].role == "user" else ""
                said.append(_DialogueTurn("user", before + turn_text(each), ()))
            elif each["role"] in ("user", "assistant"):
                own = tuple(islice(uses, len(each.get("tool_calls", ()))))
                said.append(_DialogueTurn(each["role"], text_in(each["content"]), own))
        if said[-1].role == "assistant" and not said[-1].uses:
            said.pop()
        return [*said, _DialogueTurn("assistant", self.answer.text, tuple(uses))]

    def _turns(self) -> list[Any]:
        turns, dialogue = [], self._dialogue()
        uses: tuple[ToolUse, ...] = ()
        for said in dialogue:
            uses += said.uses
            if said.role == "user":
                turns.append(Turn(role="user", content=said.text))
            # A turn that only calls tools would count as one more good reply, but the MCP metrics want it apart.
            elif said.text or self._as_mcp or said is dialogue[-1]:
                context, calls = self.retrieval_context(uses), [*map(self._call, uses)] or None
                text = self._graded(said.text)
                turns.append(Turn(role="assistant", content=text, retrieval_context=context, tools_called=calls))
                uses = ()
        return [turn for turn in turns if turn.role == "user" or turn.retrieval_context or not self.only_retrieving]

    def _trace(self) -> dict[str, Any]:
        spans, heard = [], None
        for said in self._dialogue():
            if said.role == "user":
                heard = said.text
                continue
            spans.append(_span("llm", "model", heard, self._graded(said.text)))
            spans += [_span("tool", use.name, use.arguments, self._result(use)) for use in said.uses]
            heard = None
        root = _span("agent", "agent", self.case.input, self._graded(self.answer.text))
        return root | {"available_tools": [tool["name"] for tool in self.answer.tools], "children": spans}


def _span(kind: str, name: str, given: Any, output: str | None) -> dict[str, Any]:
    span = {"name": name, "type": kind, "input": given, "output": output, "children": []}
    return {key: value for key, value in span.items() if value is not None}
