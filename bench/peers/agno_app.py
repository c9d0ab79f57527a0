"""Agno AgentOS with one file-reading agent on Postgres. DURABLE=1 turns on its queue and step checkpoints."""

import os
from pathlib import Path

from agno.agent import Agent
from agno.db.postgres import AsyncPostgresDb
from agno.job_queue import QueueConfig
from agno.models.openai.like import OpenAILike
from agno.os import AgentOS


async def read(path: str) -> str:
    """Read a text file."""
    return Path(path).read_text()


durable = os.environ["DURABLE"] == "1"
db = AsyncPostgresDb(db_url=os.environ["DATABASE_URL"].replace("postgresql://", "postgresql+psycopg_async://"))
model = OpenAILike(id="scripted", api_key="none", base_url=os.environ["MODEL_URL"])
agent = Agent(id="reader", model=model, tools=[read], db=db, telemetry=False)
app = AgentOS(
    agents=[agent],
    db=db,
    telemetry=False,
    checkpoint="tool-batch" if durable else None,
    queue=QueueConfig(durable=True, max_concurrency=1000, max_attempts=3, poll_interval=0.1) if durable else None,
).get_app()
