"""Slack's Web API on loopback, written from its documentation, with Tier 3's limit."""

from collections import defaultdict
from email.utils import formatdate
from urllib.parse import parse_qsl

from tests.adapters.loopback import Answer, Server

TOKEN = "xoxp-s3cret"
CHANNEL, ME, ADA, BOB = "C0123ABCD", "U0SELF", "U0ADA", "U0BOB"
PER_MINUTE = 50


def refusal(error, **more):
    return Answer({"ok": False, "error": error, **more})


class FakeSlack(Server):
    def __init__(self, now):
        super().__init__(self._answer)
        self.channels = {CHANNEL: []}
        # An Answer, or a function of the parameters and the true Answer, to send in its place.
        self.fault = None
        self.page_size = 999
        self.skew = 0
        self.calls, self.throttled = defaultdict(list), 0
        self._now, self._last = now, 0

    @property
    def options(self):
        connections = {"slack": {"api_url": f"{self.url}/api"}}
        return {"settings": {"connections": connections}, "environ": {"SLACK_TOKEN": TOKEN}}

    def post(self, text="Hello", *, thread=None, user=ADA, **fields):
        self._last = max(self._last + 1, int((self._now() + self.skew) * 10**6) + 1)
        ts = f"{self._last // 10**6}.{self._last % 10**6:06}"
        message = {"type": "message", "ts": ts, "user": user, "text": text, **fields}
        if thread:
            message["thread_ts"] = thread
            self._find(CHANNEL, thread).update(thread_ts=thread, latest_reply=ts)
        self.channels[CHANNEL].append(message)
        return message["ts"]

    def _find(self, channel, ts):
        return next((each for each in self.channels[channel] if each["ts"] == ts), None)

    def _answer(self, asked):
        method = asked.url.path.removeprefix("/api/")
        params = dict(asked.url.params) | dict(parse_qsl(asked.body.decode()))
        if asked.headers.get("authorization") != f"Bearer {TOKEN}":
            return refusal("invalid_auth")
        recent = [each for each in self.calls[method][-PER_MINUTE:] if each > self._now() - 60]
        if len(recent) >= PER_MINUTE:
            self.throttled += 1
            return Answer({"ok": False, "error": "ratelimited"}, 429, {"Retry-After": 30})
        self.calls[method].append(self._now())
        answer = self._call(method, params)
        answer.headers["Date"] = formatdate(self._now() + self.skew, usegmt=True)
        return self.fault(params, answer) if callable(self.fault) else self.fault or answer

    def _call(self, method, params):
        if method == "auth.test":
            who = {"user_id": ME, "team_id": "T0ACME", "url": "https://acme.slack.com/"}
            return Answer({"ok": True, **who})
        if method == "users.lookupByEmail":
            user = {"ada@example.com": ADA, "me@example.com": ME}.get(params["email"])
            return (
                Answer({"ok": True, "user": {"id": user}}) if user else refusal("users_not_found")
            )
        if params["channel"] not in self.channels:
            return refusal("channel_not_found")
        everything = sorted(self.channels[params["channel"]], key=lambda each: each["ts"])
        oldest, latest = params.get("oldest", ""), params.get("latest", "9")
        edges = (oldest, latest) if params.get("inclusive") == "true" else ()
        newer = [each for each in everything if oldest < each["ts"] < latest or each["ts"] in edges]
        if method == "conversations.history":
            shown = [
                each
                for each in reversed(newer)
                if each.get("thread_ts", each["ts"]) == each["ts"]
                or each.get("subtype") == "thread_broadcast"
            ]
            return self._page(shown, params)
        if (named := self._find(params["channel"], params["ts"])) is None:
            return refusal("thread_not_found")
        replies = [each for each in newer if each.get("thread_ts") == named["ts"] != each["ts"]]
        return self._page([named, *replies], params)

    def _page(self, messages, params):
        start = int(params.get("cursor", 0))
        end = start + min(int(params.get("limit", 100)), self.page_size)
        page = {"ok": True, "messages": messages[start:end], "has_more": end < len(messages)}
        if page["has_more"]:
            page["response_metadata"] = {"next_cursor": str(end)}
        return Answer(page)
