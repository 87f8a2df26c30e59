from agents import Agent, Runner
from openai_tools import tools
from shop import Customer


async def main(model, prompt):
    agent = Agent[Customer](name="Support", model=model, tools=tools)
    result = await Runner.run(agent, prompt, context=Customer("Ada"), max_turns=20)
    return result.to_input_list()
