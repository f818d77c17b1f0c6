"""What a Slack wait names, in the forms that people paste."""

import re
from typing import Annotated, Literal, NamedTuple, Self
from urllib.parse import parse_qs, urlsplit

from pydantic import AfterValidator, Field, model_validator

from wakeon.adapters.contract import Condition, Resource
from wakeon.adapters.targets import Address, Patterns
from wakeon.adapters.tokens import TokenConnection, Variable
from wakeon.adapters.values import ONE_OR_MORE, Text

TS = r"[0-9]{10}\.[0-9]{6}"
_CHANNEL = r"[CGD][A-Z0-9]{2,20}"
_LINKS = (
    re.compile(rf"/(?:archives|messages)/({_CHANNEL})(?:/(p[0-9]{{16}}))?/?"),
    re.compile(rf"/client/\w+/\w+/thread/({_CHANNEL})-({TS})/?"),
    re.compile(rf"/client/\w+/({_CHANNEL})(?:/({TS}))?/?"),
)


class Place(NamedTuple):
    channel: str
    thread: str | None

    @property
    def key(self) -> str:
        return f"{self.channel}/{self.thread}" if self.thread else self.channel

    @classmethod
    def of_key(cls, key: str) -> "Place":
        channel, _, thread = key.partition("/")
        return cls(channel, thread or None)


def micros(ts: str) -> int:
    """A message's `ts` as a number. A float would lose its last digit."""
    return int(ts.replace(".", ""))


def as_ts(microseconds: int) -> str:
    return f"{microseconds // 10**6:010}.{microseconds % 10**6:06}"


def _unwrapped(text: str) -> str:
    """Slack's own markup writes <#C123|name>, <@U123> and <https://...|label>."""
    return text.strip("<>").partition("|")[0].lstrip("#@").removeprefix("mailto:")


def _ts(text: str) -> str:
    if re.fullmatch(r"p?[0-9]{16}", text):
        return as_ts(int(text.removeprefix("p")))
    if not re.fullmatch(TS, text):
        raise ValueError("give a message's `ts` as text, such as 1712345678.000200")
    return text


def _channel(text: str) -> str:
    if not re.fullmatch(_CHANNEL, channel := _unwrapped(text)):
        raise ValueError(
            "give the channel's id, such as C0123ABCD, not its name; "
            "or use Copy link on the channel or a message, and give that as `url`"
        )
    return channel


def _user(text: str) -> str:
    user = _unwrapped(text)
    if not re.fullmatch(r"[UW][A-Z0-9]{2,20}|[^@\s]+@[^@\s]+", user):
        raise ValueError("give a member id, such as U0123ABCD, or an e-mail address, not a name")
    return user


def _link(text: str) -> str:
    """Only the link's path is used: its host is never contacted."""
    _place_in(text)
    return text


def _place_in(link: str) -> Place:
    url = urlsplit(_unwrapped(link).replace("&amp;", "&"))
    for pattern in _LINKS:
        if (found := pattern.search(url.path)) and found.end() == len(url.path):
            thread = parse_qs(url.query).get("thread_ts", [found[2]])[0]
            return Place(found[1], _ts(thread) if thread else None)
    raise ValueError(
        "give a link from Slack's Copy link, such as "
        "https://acme.slack.com/archives/C0123ABCD/p1712345678000200"
    )


Timestamp = Annotated[Text, AfterValidator(_ts)]


class Conversation(Resource):
    url: Annotated[Text, AfterValidator(_link)] | None = Field(None, description="A message link.")
    channel: Annotated[Text, AfterValidator(_channel)] | None = Field(None, description="Its id.")
    thread: Timestamp | None = Field(None, description="The parent's ts.")

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if bool(self.url) == bool(self.channel) or (self.url and self.thread):
            raise ValueError("give either `url`, or `channel` with an optional `thread`")
        return self

    @property
    def place(self) -> Place:
        return _place_in(self.url) if self.url else Place(self.channel or "", self.thread)


class Reply(Condition):
    """A person writes there after this call."""

    type: Literal["reply"] = "reply"
    users: Annotated[tuple[Annotated[Text, AfterValidator(_user)], ...], ONE_OR_MORE] = Field(
        (), max_length=20, description="Ids or e-mails."
    )
    after: Timestamp | None = Field(
        None, description="Count from this ts, such as your question's."
    )


class SlackConnection(TokenConnection):
    api_url: Address = "https://slack.com/api"
    token_env: Variable = "SLACK_TOKEN"
    # The channel ids that agents may name.
    channels: Patterns = ("*",)
