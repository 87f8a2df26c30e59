from langchain.agents import create_agent
from langchain_tools import tools
from shop import Customer


async def main(model, prompt):
    agent = create_agent(model, tools=tools, context_schema=Customer)
    question = {"messages": [{"role": "user", "content": prompt}]}
    return (await agent.ainvoke(question, context=Customer("Ada")))["messages"]
