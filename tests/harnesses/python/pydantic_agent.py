from pydantic_tools import agent
from shop import Customer


async def main(model, prompt):
    result = await agent.run(prompt, model=model, deps=Customer("Ada"))
    return result.all_messages()
