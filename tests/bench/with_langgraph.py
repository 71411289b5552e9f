"""with_langgraph.py URL DATABASE: one ReAct agent with an echo tool, and the SQLite checkpointer."""

import sys

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver


def echo_echo(input: str) -> str:
    """Returns its input."""
    return input


with SqliteSaver.from_conn_string(sys.argv[2]) as saver:
    agent = create_agent(
        ChatOpenAI(model="scripted", base_url=sys.argv[1], api_key="none"),
        [echo_echo],
        checkpointer=saver,
    )
    agent.invoke(
        {"messages": ["echo"]}, {"configurable": {"thread_id": "1"}, "recursion_limit": 1000}
    )
