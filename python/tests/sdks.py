"""Each SDK behind one interface, with a model that makes the calls of a script.

`steps` has a list of calls for each step. `after` is an earlier result to go on from, and `answer`
answers its pause.
"""

import asyncio
import json
import uuid
from types import SimpleNamespace

import agents
import pydantic_ai
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel

from toolstamp import langchain, openai_agents
from toolstamp import pydantic_ai as pydantic_adapter

agents.set_tracing_disabled(True)


def with_ids(steps, after):
    prefix = "d" if after else "c"
    return [
        [(*c, f"{prefix}{n}-{at}") for at, c in enumerate(calls)] for n, calls in enumerate(steps)
    ]


class OpenAi:
    stem, adapter = "openai", openai_agents
    line = "tools=tools", 'tools=gated_tools(Gate(agent="dev"), tools)'

    def own(self, module):
        return module.tools

    def model(self, steps, after=None):
        asks = [[function_call(n, a, call_id=id) for n, a, id in s] for s in with_ids(steps, after)]
        return ScriptedModel([*asks, [assistant_message("Done.")]])

    def transcript(self, model, result):
        tools = model.last_call.tools
        return result, [
            (t.name, t.description, t.params_json_schema, t.strict_json_schema) for t in tools
        ]

    def run(self, tools, steps, prompt="Go.", after=None, answer=None, **_):
        async def main():
            agent = agents.Agent(name="Support", model=self.model(steps, after), tools=tools)
            given = [
                *(after.result.to_input_list() if after else []),
                {"role": "user", "content": prompt},
            ]
            if answer is not None:
                given = await agents.RunState.from_string(
                    agent, after.result.to_state().to_string()
                )
                for item in given.get_interruptions():
                    (given.approve if answer else given.reject)(item)
            config = agents.RunConfig(tool_not_found_behavior="return_error_to_model")
            return await agents.Runner.run(agent, given, run_config=config)

        result = asyncio.run(main())
        told = [item["output"] for item in result.to_input_list() if "output" in item]
        return SimpleNamespace(result=result, told=told, is_paused=bool(result.interruptions))


class LangChain:
    stem, adapter = "langchain", langchain
    line = OpenAi.line

    def own(self, module):
        return module.tools

    def model(self, steps, after=None):
        shown = self.shown = []

        class Model(GenericFakeChatModel):
            def bind_tools(self, tools, **_):
                shown[:] = map(convert_to_openai_tool, tools)
                return self

        asks = [
            AIMessage("", tool_calls=[{"name": n, "args": a, "id": id} for n, a, id in step])
            for step in with_ids(steps, after)
        ]
        return Model(messages=iter([*asks, "Done."]))

    def transcript(self, _, result):
        return [message.model_dump(exclude={"id"}) for message in result], self.shown

    def run(
        self, tools, steps, prompt="Go.", after=None, answer=None, can_pause=False, middleware=()
    ):
        saver, thread = (InMemorySaver(), uuid.uuid4()) if can_pause else (None, None)
        saver, thread = (after.saver, after.thread) if after else (saver, thread)
        agent = create_agent(
            self.model(steps, after), tools, checkpointer=saver, middleware=middleware
        )
        given = {"messages": [*(after.result["messages"] if after else []), prompt]}
        if answer is not None:
            given = Command(resume={"decisions": [{"type": "approve" if answer else "reject"}]})
        result = agent.invoke(given, {"configurable": {"thread_id": thread}} if thread else {})
        told = [one.text for one in result["messages"] if isinstance(one, ToolMessage)]
        return SimpleNamespace(
            result=result,
            told=told,
            saver=saver,
            thread=thread,
            is_paused="__interrupt__" in result,
        )


class PydanticAi:
    stem, adapter = "pydantic", pydantic_adapter
    line = "await agent.run", 'await gated_tools(Gate(agent="dev"), agent).run'

    def own(self, module):
        return list(module.agent.toolsets[0].tools.values())

    def model(self, steps, after=None):
        asks = [
            [ToolCallPart(n, json.dumps(a), id) for n, a, id in s] for s in with_ids(steps, after)
        ]
        replies = iter([*asks, [TextPart("Done.")]])

        def respond(_, info):
            self.shown = info.function_tools
            return ModelResponse(next(replies))

        return FunctionModel(respond)

    def transcript(self, _, result):
        parts = (vars(part) for message in result for part in message.parts)
        return [{**part, "timestamp": None} for part in parts], self.shown

    def run(self, tools, steps, prompt="Go.", after=None, answer=None, **_):
        outputs = [str, pydantic_ai.DeferredToolRequests]
        agent = pydantic_ai.Agent(self.model(steps, after), tools=tools, output_type=outputs)
        more = {"message_history": after and after.result.all_messages(), "user_prompt": prompt}
        if answer is not None:
            approvals = {call.tool_call_id: answer for call in after.result.output.approvals}
            results = pydantic_ai.DeferredToolResults(approvals=approvals)
            more |= {"deferred_tool_results": results, "user_prompt": None}
        result = asyncio.run(agent.run(**more))
        parts = [part for message in result.all_messages() for part in message.parts]
        told = [str(part.content) for part in parts if isinstance(part, ToolReturnPart)]
        return SimpleNamespace(
            result=result, told=told, is_paused=not isinstance(result.output, str)
        )
