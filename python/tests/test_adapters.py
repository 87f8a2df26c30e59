"""Each SDK's own agent loop, with a model that follows a script."""

import asyncio
import base64
import json
from pathlib import Path

import agents
import pydantic_ai
import pytest
from agents.testing import ScriptedModel, assistant_message, function_call
from conftest import READS
from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel

from toolstamp import langchain, openai_agents
from toolstamp import pydantic_ai as pydantic_adapter

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}


def with_openai_agents(gate, handlers, calls):
    steps = [[function_call(*call, call_id=f"c{at}")] for at, call in enumerate(calls)]
    model = ScriptedModel([*steps, [assistant_message("Done.")]])
    agent = agents.Agent(name="dev", model=model, tools=openai_agents.gated_tools(gate, handlers))
    asyncio.run(agents.Runner.run(agent, "Go.", run_config=agents.RunConfig(tracing_disabled=True)))
    last = model.last_call
    shown = {tool.name: (tool.description, tool.params_json_schema) for tool in last.tools}
    return shown, [json.dumps(item["output"]) for item in last.input if "output" in item]


def with_langchain(gate, handlers, calls, is_async=False):
    shown = {}

    class Model(GenericFakeChatModel):
        def bind_tools(self, tools, **_):
            for tool in (convert_to_openai_tool(tool)["function"] for tool in tools):
                shown[tool["name"]] = tool["description"], tool["parameters"]
            return self

    steps = [
        AIMessage("", tool_calls=[{"name": name, "args": args, "id": f"c{at}"}])
        for at, (name, args) in enumerate(calls)
    ]
    agent = create_agent(
        Model(messages=iter([*steps, "Done."])), langchain.gated_tools(gate, handlers)
    )
    start = {"messages": ["Go."]}
    state = asyncio.run(agent.ainvoke(start)) if is_async else agent.invoke(start)
    told = [message for message in state["messages"] if isinstance(message, ToolMessage)]
    return shown, [json.dumps([message.status, message.content]) for message in told]


def with_langchain_async(gate, handlers, calls):
    return with_langchain(gate, handlers, calls, is_async=True)


def with_pydantic_ai(gate, handlers, calls):
    shown = {}
    steps = iter(
        [*(ToolCallPart(*call, f"c{at}") for at, call in enumerate(calls)), TextPart("Done.")]
    )

    def respond(_, info):
        shown.update(
            {t.name: (t.description, t.parameters_json_schema) for t in info.function_tools}
        )
        return ModelResponse([next(steps)])

    agent = pydantic_ai.Agent(
        FunctionModel(respond), tools=pydantic_adapter.gated_tools(gate, handlers)
    )
    parts = [
        part for message in asyncio.run(agent.run("Go.")).all_messages() for part in message.parts
    ]

    def binary(content):
        return [content.media_type, base64.b64encode(content.data).decode()]

    told = [part for part in parts if isinstance(part, ToolReturnPart)]
    return shown, [json.dumps(part.content, default=binary) for part in told]


each_sdk = pytest.mark.parametrize(
    "run", [with_openai_agents, with_langchain, with_langchain_async, with_pydantic_ai]
)


@each_sdk
def test_the_model_sees_signed_words_and_each_denial(project, run):
    project.tool("read", **READS, input_schema=SCHEMA)
    project.tool("cat", **READS, run={"command": ["cat", "{path}"]})
    project.tool("unhandled")
    edited = project.tool("edited")
    edited.write_text(edited.read_text().replace("signed words", "other words"))
    project.write("a.txt", "Hello.")
    handlers = {"read": lambda path, **more: [Path(path).read_text(), *more], "edited": print}
    own_names = {"config": 1, "run_manager": 1, "context": 1, "arguments": 1}
    calls = [
        ("read", {"path": "a.txt", **own_names}),
        ("read", {"path": "/etc/passwd"}),
        ("read", {"path": 1}),
        ("read", {}),
        ("cat", {"path": "a.txt"}),
        ("cat", {"path": "absent"}),
    ]
    with project.gate() as gate:
        shown, told = run(gate.conversation("chat"), handlers, calls)
    assert sorted(shown) == ["cat", "read"]
    assert shown["read"] == ("The signed words of read.", SCHEMA)
    due = ["Hello.", "OUT_OF_SCOPE", "ARGUMENTS_INVALID", "ARGUMENTS_INVALID", "Hello.", "No such"]
    for word, result in zip(due, told, strict=True):
        assert word in result
    assert all(name in told[0] for name in own_names)
    decisions = [record for record in project.records() if "reason" in record]
    assert sorted(record["call_id"] for record in decisions) == [f"c{at}" for at in range(6)]
    assert {record["conversation"] for record in decisions} == {"chat"}


@each_sdk
def test_a_servers_image_reaches_the_model_as_one(project, run):
    project.import_server()
    with project.gate() as gate:
        _, [told] = run(gate, None, [("s__picture", {})])
    assert "image/png" in told
    assert "aGk=" in told


@pytest.mark.parametrize("run", [with_openai_agents, with_langchain_async, with_pydantic_ai])
def test_a_handler_may_be_async_and_an_id_keeps_its_digits(project, run):
    project.tool("t")

    async def handler(id):
        return str(id)

    _, [told] = run(project.gate(), {"t": handler}, [("t", {"id": 2**63 - 1})])
    assert str(2**63 - 1) in told
