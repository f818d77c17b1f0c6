"""The Node.js Host against the real daemon."""

import asyncio
import json
from contextlib import suppress

import pytest


@pytest.fixture
async def start(pytestconfig, tmp_path):
    started = []

    async def start_node(socket):
        script = pytestconfig.rootpath / "examples" / "node_host.mjs"
        node = await asyncio.create_subprocess_exec(
            "node", script, socket, tmp_path / "session.json", stdout=asyncio.subprocess.PIPE
        )
        started.append(node)
        return node

    yield start_node
    for node in started:
        with suppress(ProcessLookupError):
            node.kill()
        await node.wait()


async def said(node):
    return (await asyncio.wait_for(node.stdout.readline(), 30)).decode()


async def wake_ids_once_admitted(terminal, tmp_path):
    """The wakes that started a Turn, and the one that the daemon has."""
    with terminal.client() as client:
        async with asyncio.timeout(30):
            while (view := client.call("list", finished=True)[0])["delivery"] != "admitted":
                await asyncio.sleep(0.02)
    turns = json.loads((tmp_path / "session.json").read_text())["turns"]
    return [turn["wakeId"] for turn in turns[1:]], [view["wake"]["id"]]


async def test_it_is_woken_once_across_a_kill_of_the_daemon(terminal, start, tmp_path):
    node = await start(terminal.json("status")["socket"])
    assert (await said(node)).startswith("Waiting")
    terminal.kill_daemon()
    terminal.run("signal", "approved")
    assert await said(node) == "The release was approved.\n"
    started, sent = await wake_ids_once_admitted(terminal, tmp_path)
    assert started == sent


async def test_a_kill_between_admission_and_acknowledgement_leaves_one_turn(
    terminal, start, tmp_path, short_tmp
):
    socket, swallowed = terminal.json("status")["socket"], asyncio.Event()

    async def pass_on(reader, writer):
        with suppress(ConnectionError):
            async for line in reader:
                if b'"answer":"admitted"' in line:
                    swallowed.set()
                else:
                    writer.write(line)
        writer.close()

    async def relay(from_node, to_node):
        from_daemon, to_daemon = await asyncio.open_unix_connection(socket)
        await asyncio.gather(pass_on(from_node, to_daemon), pass_on(from_daemon, to_node))

    async with await asyncio.start_unix_server(relay, short_tmp / "relay"):
        node = await start(short_tmp / "relay")
        await said(node)
        terminal.run("signal", "approved")
        await asyncio.wait_for(swallowed.wait(), 30)
        node.kill()
        await node.wait()
    await start(socket)
    started, sent = await wake_ids_once_admitted(terminal, tmp_path)
    assert started == sent
