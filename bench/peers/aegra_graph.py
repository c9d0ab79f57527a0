"""A LangGraph agent with one file-reading tool, for Aegra to serve."""

import os
from pathlib import Path

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI


async def read(path: str) -> str:
    """Read a text file."""
    return Path(path).read_text()


model = ChatOpenAI(model="scripted", api_key="none", base_url=os.environ["MODEL_URL"], streaming=True)
graph = create_agent(model, [read])
