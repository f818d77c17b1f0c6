"""A Google ADK agent waits for an approval. The model is scripted, so it runs offline."""

import asyncio
import tempfile
from pathlib import Path

from google.adk.agents import LlmAgent
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import Runner
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.genai import types

from wakeon.hosts.adk import AdkHost

APPROVAL = {"source": "signal", "resource": {"name": "approved"}, "condition": {"type": "received"}}


class ScriptedLlm(BaseLlm):
    model: str = "scripted"

    async def generate_content_async(self, llm_request, stream=False):
        if llm_request.contents[-1].parts[-1].function_response:
            part = types.Part(text="The release was approved.")
        else:
            part = types.Part.from_function_call(name="WaitForEvent", args=APPROVAL)
        usage = types.GenerateContentResponseUsageMetadata(total_token_count=0)
        yield LlmResponse(content=types.ModelContent(parts=[part]), usage_metadata=usage)


def read_log() -> str:
    """Read the build log."""
    return "All 212 tests passed."


async def main(folder: Path) -> None:
    follow_ups = asyncio.Queue()
    host = AdkHost(folder / "waits.db", read_only={"read_log"}, on_follow_up=follow_ups.put)
    agent = LlmAgent(name="releaser", model=ScriptedLlm(), tools=[read_log, *host.tools()])
    sessions = SqliteSessionService(str(folder / "sessions.db"))
    runner = Runner(app_name="app", agent=agent, session_service=sessions, auto_create_session=True)

    async with runner, host.serving(runner):
        message = types.UserContent("Tell me when the release is approved.")
        async for _ in host.run_async(user_id="me", session_id="release", new_message=message):
            pass
        await host.waits.signal("approved")
        print((await follow_ups.get()).result[-1].content.parts[0].text)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(main(Path(temporary)))
