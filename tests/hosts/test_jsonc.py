import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wakeon.hosts.agents.setup.jsonc import Document

AS_PEOPLE_SAVE_THEM = [
    '{"plugin": ["mine"], "theme": "dark"}',
    '{\n  "theme": "dark"\n}\n',
    '{\n\t"plugin": [\n\t\t"mine"\n\t]\n}',
    '\ufeff{\r\n    "plugin": [\r\n        "mine",\r\n    ],\r\n}\r\n',
    '// mine\n{\n  "plugin": [\n    "mine" // keep, this ]\n  ] /* } */\n  // last\n}\n',
    '{\n  "plugin": [\n    // none yet\n  ],\n  "url": "http://localhost/*x*/é"\n}\n',
    "{\n  // nothing yet\n}\n",
    "{}",
]


@pytest.mark.parametrize("text", AS_PEOPLE_SAVE_THEM)
def test_edits_are_undone_to_the_byte(text):
    document = Document(text)
    before = document.get()

    document.add(("plugin",), "ours")
    document.set(("servers", "ours"), {"args": ["a", "b"]})
    assert Document(document.text).get() == before | {
        "plugin": [*before.get("plugin", []), "ours"],
        "servers": {"ours": {"args": ["a", "b"]}},
    }
    assert document.text.count("\r\n") in (0, document.text.count("\n"))

    document.discard(("plugin",), "ours")
    document.remove(("servers", "ours"))
    assert document.text == text


@pytest.mark.parametrize(
    "text",
    [
        '{"a": [ // first\n "ours", "theirs"\n]}',
        '{"a": [\n "theirs", // why\n "ours" // note\n]}',
        '{"a": ["ours" /* gone */ , "theirs"]}',
    ],
)
def test_removing_an_entry_keeps_its_neighbours(text):
    document = Document(text)
    document.discard(("a",), "ours")
    assert document.get() == {"a": ["theirs"]}
    assert document.text.count("//") == text.count("//")


VALUES = st.recursive(
    st.none() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.dictionaries(st.text(max_size=3), VALUES), VALUES, st.sampled_from([None, 2, "\t"]))
def test_plain_json_stays_plain_json(data, value, indent):
    text = json.dumps(data, indent=indent)
    document = Document(text)
    document.set(("added", "key"), value)
    assert json.loads(document.text) == data | {"added": {"key": value}}
    document.remove(("added", "key"))
    assert document.text == text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n"a": 1\n"b": 2}', "line 3"),
        ('{"a": ', "Expecting value"),
        ("{a: 1}", "double quotes"),
        ("{} {}", "Extra data"),
        ("[]", "should hold a JSON object"),
        ('{"hooks": []}', "hooks should be an object"),
        ('{"hooks": {"Stop": "x"}}', "hooks.Stop should be a list"),
    ],
)
def test_a_broken_file_is_named_not_overwritten(text, message):
    with pytest.raises(ValueError, match=message):
        Document(text).add(("hooks", "Stop"), "ours")
