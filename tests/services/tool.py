"""A wait as a model makes it."""

import jsonschema

from tests.adapters.scripted_server import AGENT


async def expect_a_wake_from_the_tool(waits, host, request):
    resource = {name: value for name, value in request["resource"].items() if value is not None}
    arguments = request | {"resource": resource}
    tool = (await waits.tool_definitions())[0]
    jsonschema.validate(arguments, tool.input_schema)
    offered = tool.input_schema["properties"]["resource"]["properties"].keys()
    assert offered >= resource.keys()
    assert not offered & {"kubeconfig", "context", "endpoint", "profile", "index"}

    result = await waits.call_tool(tool.name, arguments, AGENT)
    assert result.end_turn, result.text
    (wake,) = await host.wait_for_turns()
    assert (wake.subscription_id, wake.verdict) == (result.end_turn.subscription_id, "success")
