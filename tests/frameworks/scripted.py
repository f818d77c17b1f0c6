"""A scripted model, and the rig that each framework's tests fill in.

The model obeys its last message. A person writes a JSON list of tool calls, and the `reason` of a
wait lists the calls to make on waking.
"""

import asyncio
import json
import os
import re
import signal
import uuid
from abc import abstractmethod

from wakeon.hosts.framework import OVERTAKEN
from wakeon.testing import HostRig


def wait_on(name, *then):
    request = {"source": "signal", "resource": {"name": name}, "condition": {"type": "received"}}
    return ["WaitForEvent", request | {"reason": json.dumps(then)}]


PUSH, READ_LOG = ["push", {}], ["read_log", {}]


class ScriptedRig(HostRig):
    def __init__(self):
        self.options = {}
        self.prompts = []
        self.used = []
        self.ended = []
        self.before_answer = self.before_push = self.before_read = None
        self.fatal_step = None
        # What stays of a call that another message overtook.
        self.overtaken = [OVERTAKEN]

    @abstractmethod
    async def say(self, session_id, text):
        """Run a person's Turn."""

    @abstractmethod
    async def history(self, session_id):
        """The stored conversation as (speaker, text), where the model speaks as "model"."""

    def host_options(self):
        defaults = {"read_only": ["read_log"], "on_follow_up": self.ended.append}
        return defaults | {"drain_seconds": 0} | self.options

    async def new_session(self):
        return str(uuid.uuid4())

    async def decide(self, prompt):
        """The calls that the model makes, given the texts of all that it was sent."""
        self.die_in("model")
        self.prompts.append(prompt)
        if self.before_answer:
            await self.before_answer()
        if reason := re.search('Your reason for waiting: (".*")', prompt[-1]):
            return json.loads(json.loads(reason[1]))
        return json.loads(prompt[-1]) if prompt[-1].startswith("[[") else []

    def die_in(self, step):
        if step == self.fatal_step:
            os.kill(os.getpid(), signal.SIGKILL)

    async def die_following_up(self, store, session_id, step):
        async with self.open(store) as (host, _):
            self.fatal_step = step
            await self.deliver(session_id, "a")
            await host.until_idle()

    def tools(self):
        async def push() -> str:
            """Push a commit."""
            if self.before_push:
                await self.before_push()
            self.used.append("push")
            return "pushed"

        async def read_log() -> str:
            """Read the log."""
            self.die_in("tool")
            if self.before_read:
                await self.before_read()
            self.used.append("read_log")
            return "all is well"

        return [push, read_log]

    async def begin(self, *calls):
        session_id = await self.new_session()
        await self.say(session_id, json.dumps(calls))
        return session_id

    async def begin_waiting(self, request):
        return await self.begin(["WaitForEvent", request])

    async def follow_ups(self, session_id):
        await self.host.until_idle()
        history = await self.history(session_id)
        woken = [place for place, (_, text) in enumerate(history) if "[wakeon wake_" in text]
        for place in woken:
            assert history[place + 1][0] == "model", "the model never answered its wake"
            assert history[place + 1 : place + 3] != [("model", "Noted.")] * 2
        return len(woken)

    async def deliver(self, session_id, name):
        """Send the signal, and return its wait once the Host has admitted the wake."""
        waits = self.host.waits
        (view,) = [view for view in await waits.waiting(session_id) if view.title.endswith(name)]
        await waits.signal(name)
        return await self.until(view.subscription_id, lambda view: view.delivery == "admitted")

    async def until(self, subscription_id, holds):
        async with asyncio.timeout(30):
            while not holds(view := await self.host.waits.show(subscription_id)):
                await asyncio.sleep(0.005)
        return view

    def hold(self, step):
        """Returns the events that the step has been reached, and that lets it go on."""
        reached, go_on = asyncio.Event(), asyncio.Event()

        async def hold():
            setattr(self, step, None)
            reached.set()
            await go_on.wait()

        setattr(self, step, hold)
        return reached, go_on
