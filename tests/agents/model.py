"""A scripted model on loopback that speaks the three clients' streaming APIs."""

import json
import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Say:
    text: str
    tokens: int = 1


@dataclass
class Call:
    tool: str
    arguments: dict
    namespace: str | None = None
    tokens: int = 1

    @property
    def name_in_hooks(self):
        is_mcp = (self.namespace or "").startswith("mcp__")
        return f"{self.namespace}__{self.tool}" if is_mcp else self.tool


@dataclass
class Hold:
    """Keeps the Turn running until the test sets `release`."""

    then: Say | Call
    reached: threading.Event = field(default_factory=threading.Event)
    release: threading.Event = field(default_factory=threading.Event)


@dataclass
class Request:
    """One model request, as (role, text) entries. Roles: input, model and result."""

    entries: list[tuple[str, str]]
    body: dict

    @property
    def _turn_start(self):
        """A Turn starts after the last time that the model spoke without calling a tool."""
        roles = [role for role, _ in self.entries]
        return len(roles) - roles[::-1].index("said") if "said" in roles else 0

    def _in_turn(self, wanted):
        return [text for role, text in self.entries[self._turn_start :] if role == wanted]

    @property
    def prompt(self):
        return "\n".join(self._in_turn("input"))

    @property
    def results(self):
        return self._in_turn("result")

    @property
    def history(self):
        return "\n".join(text for _, text in self.entries)


def text_of(content):
    if isinstance(content, list):
        return "\n".join(text_of(part) for part in content)
    if isinstance(content, dict):
        return text_of(content.get("text") or content.get("content"))
    return content or ""


def calls_of_every_tool(tools, namespace=None):
    """Hosted tools, which the model's vendor runs, have no schema and are left out."""
    for each in tools:
        tool = each.get("function", each)
        if tool.get("type") == "namespace":
            yield from calls_of_every_tool(tool["tools"], tool["name"])
        elif schema := tool.get("parameters") or tool.get("input_schema"):
            yield Call(tool["name"], example_of(schema), namespace)


def example_of(schema):
    if "enum" in schema:
        return schema["enum"][0]
    match schema.get("type"):
        case "object":
            required = schema.get("required") or ()
            return {name: example_of(schema["properties"][name]) for name in required}
        case "array":
            return [example_of(schema["items"])] * schema.get("minItems", 1)
        case "integer" | "number":
            return 1
        case "boolean":
            return False
        case None if options := schema.get("anyOf") or schema.get("oneOf"):
            return example_of(options[0])
    return "wakeon"


def new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex}"


class Messages:
    """Anthropic's /v1/messages."""

    @staticmethod
    def entries(body):
        for message in body["messages"]:
            content = message["content"]
            blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
            if message["role"] == "assistant":
                called = any(block["type"] == "tool_use" for block in blocks)
                yield "called" if called else "said", text_of(blocks)
                continue
            for block in blocks:
                yield "result" if block["type"] == "tool_result" else "input", text_of(block)

    @staticmethod
    def events(step):
        if isinstance(step, Say):
            block = {"type": "text", "text": ""}
            delta = {"type": "text_delta", "text": step.text}
        else:
            block = {"type": "tool_use", "id": new_id("toolu"), "name": step.tool, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(step.arguments)}
        usage = {"input_tokens": step.tokens, "output_tokens": 1}
        message = {"id": new_id("msg"), "type": "message", "role": "assistant", "content": []}
        stop = {"stop_reason": "end_turn" if isinstance(step, Say) else "tool_use"}
        return [
            {"type": "message_start", "message": message | {"model": "scripted", "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": stop, "usage": usage},
            {"type": "message_stop"},
        ]


class Responses:
    """OpenAI's /v1/responses."""

    @staticmethod
    def entries(body):
        for item in body["input"]:
            kind = item.get("type", "message")
            if kind.endswith("_output"):
                yield "result", text_of(item.get("output"))
            elif kind.endswith("_call"):
                yield "called", ""
            elif kind == "message":
                yield "said" if item["role"] == "assistant" else "input", text_of(item["content"])

    @staticmethod
    def events(step):
        if isinstance(step, Say):
            content = [{"type": "output_text", "text": step.text}]
            item = {"type": "message", "id": new_id("msg"), "role": "assistant", "content": content}
        else:
            item = {
                "type": "function_call",
                "call_id": new_id("call"),
                "name": step.tool,
                "namespace": step.namespace,
                "arguments": json.dumps(step.arguments),
            }
        usage = {"input_tokens": step.tokens, "output_tokens": 1, "total_tokens": step.tokens + 1}
        response = {"id": new_id("resp")}
        return [
            {"type": "response.created", "response": response},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": response | {"usage": usage}},
        ]


class ChatCompletions:
    """OpenAI's /v1/chat/completions."""

    @staticmethod
    def entries(body):
        for message in body["messages"]:
            spoke = "called" if message.get("tool_calls") else "said"
            roles = {"assistant": spoke, "tool": "result", "system": "system"}
            yield roles.get(message["role"], "input"), text_of(message["content"])

    @staticmethod
    def events(step):
        if isinstance(step, Say):
            delta, finish = {"content": step.text}, "stop"
        else:
            function = {"name": step.tool, "arguments": json.dumps(step.arguments)}
            call = {"index": 0, "id": new_id("call"), "type": "function", "function": function}
            delta, finish = {"tool_calls": [call]}, "tool_calls"
        usage = {"prompt_tokens": step.tokens, "completion_tokens": 1}
        return [
            {"choices": [{"index": 0, "delta": {"role": "assistant"} | delta}]},
            {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}], "usage": usage},
        ]


APIS = {
    "/v1/messages": Messages,
    "/v1/responses": Responses,
    "/v1/chat/completions": ChatCompletions,
}


class Model(ThreadingHTTPServer):
    """Plays the steps scripted for the last cue in a Turn's prompt, one per request."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests: list[Request] = []
        self._scripts: dict[str, tuple] = {}
        self._next = []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def on(self, cue, *steps: Say | Call | Hold | Callable[[Request], Say | Call]):
        self._scripts[cue] = steps

    def play_next(self, *steps):
        """Answers the next requests with these, whatever they ask."""
        self._next.extend(steps)

    def turns(self, cue):
        """The first request of each Turn whose prompt holds the cue."""
        return [r for r in self.requests if cue in r.prompt and not r.results]

    def answer(self, request):
        if self._next:
            self.requests.append(request)
            return self._next.pop(0)
        if not request.body.get("tools"):  # The client only wants a title.
            return Say("Untitled")
        self.requests.append(request)
        cues = [cue for cue in self._scripts if cue in request.prompt]
        steps = self._scripts[max(cues, key=request.prompt.rindex)] if cues else ()
        step = steps[len(request.results)] if len(request.results) < len(steps) else Say("Done.")
        if isinstance(step, Hold):
            step.reached.set()
            step.release.wait()
            return step.then
        return step(request) if callable(step) else step

    def handle_error(self, request, client_address):
        """Clients hang up in the middle of an answer when a test interrupts or closes them."""


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        api = APIS.get(self.path.partition("?")[0])
        if api is None:
            self.send_error(404)
            return
        step = self.server.answer(Request(list(api.entries(body)), body))
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for event in api.events(step):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *args):
        pass
