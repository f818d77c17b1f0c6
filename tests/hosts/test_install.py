import json
import shutil
import stat
import tomllib

import pytest
from click.testing import CliRunner

from wakeon.cli.main import main

OWN_SETTINGS = {
    "claude": {
        ".claude/settings.json": """\
{
    "permissions": {"allow": ["Bash(npm test)"]},
    "hooks": {
        "Stop": [{"hooks": [{"type": "command", "command": "~/agents/hook claude grün"}]}]
    }
}
""",
        ".claude.json": '{"apiKey": "secret", "mcpServers": {"mine": {}}}',
    },
    "codex": {
        ".codex/config.toml": """\
# My models
model = "mine"  # for now

[mcp_servers.mine]
command = "mine"

# The rest
[tui]
theme = "dark"
""",
    },
    "opencode": {
        ".config/opencode/tui.jsonc": '{\n  // mine\n  "plugin": [\n    "mine",\n  ],\n}\n',
    },
}
CLIENTS = list(OWN_SETTINGS)


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("WAKEON_HOME", str(tmp_path / "it's wakeon"))
    return tmp_path


def wakeon(*arguments, input=None):
    return CliRunner().invoke(main, arguments, input=input, catch_exceptions=False)


def write(home, files):
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def contents(home):
    return {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}


@pytest.mark.parametrize("saved", ["absent", "plain", "by Windows"])
@pytest.mark.parametrize("client", CLIENTS)
def test_install_is_shown_repeatable_and_undone_to_the_byte(home, client, saved):
    for name, text in OWN_SETTINGS[client].items() if saved != "absent" else ():
        write(home, {name: text if saved == "plain" else "\ufeff" + text.replace("\n", "\r\n")})
    before = contents(home)

    declined = wakeon("install", client, input="n\n")
    assert declined.exit_code == 1 and contents(home) == before
    assert "agents/wakeon-hook" in declined.output and "secret" not in declined.output

    assert "Installed." in wakeon("install", client, input="y\n").output
    installed = contents(home)
    assert "already" in wakeon("install", client).output
    assert contents(home) == installed

    assert wakeon("uninstall", client, "--yes").exit_code == 0
    assert contents(home) == before
    assert "Nothing to remove" in wakeon("uninstall").output


def test_running_commands_is_never_pre_approved(home):
    for client in CLIENTS:
        wakeon("install", client, "--yes")
    rules = json.loads((home / ".claude/settings.json").read_text())["permissions"]
    assert rules["ask"] == ["mcp__wakeon__RunCommand"] and rules["ask"][0] not in rules["allow"]
    server = tomllib.loads((home / ".codex/config.toml").read_text())["mcp_servers"]["wakeon"]
    assert server["tools"]["RunCommand"] == {"approval_mode": "prompt"}


def test_the_hook_script_stays_until_the_last_client_leaves(home):
    script = home / "it's wakeon/agents/wakeon-hook"
    for client in CLIENTS:
        wakeon("install", client, "--yes")
    for client in CLIENTS:
        assert script.exists()
        wakeon("uninstall", client, "--yes")
    assert not script.exists()


def test_installing_from_elsewhere_replaces_the_old_hooks_and_keeps_later_edits(home, monkeypatch):
    wakeon("install", "claude", "--yes")
    path = home / ".claude/settings.json"
    settings, mine = json.loads(path.read_text()), {"type": "command", "command": "mine"}
    settings["hooks"]["Stop"][0]["hooks"].append(mine)
    path.write_text(json.dumps(settings))

    monkeypatch.setenv("WAKEON_HOME", str(home / "moved"))
    wakeon("install", "claude", "--yes")
    assert "s wakeon" not in path.read_text()
    wakeon("uninstall", "--yes")
    assert json.loads(path.read_text()) == {"hooks": {"Stop": [{"hooks": [mine]}]}}


@pytest.mark.parametrize("client", CLIENTS)
def test_hooks_and_server_always_name_the_same_daemon(home, client, monkeypatch):
    monkeypatch.chdir(home)
    monkeypatch.setenv("WAKEON_HOME", "relative")
    wakeon("install", client, "--yes")
    assert sum(text.count(b"relative") for text in contents(home).values()) == sum(
        text.count(bytes(home / "relative")) for text in contents(home).values()
    )
    shutil.rmtree(home / "relative")
    monkeypatch.delenv("WAKEON_HOME")
    wakeon("install", client, "--yes")
    assert not any(b"relative" in text for text in contents(home).values())


def test_one_clients_faulty_file_does_not_keep_wakeon_in_another(home):
    wakeon("install", "claude", "--yes")
    write(home, {".codex/config.toml": "model = \n"})
    assert "Removed." in wakeon("uninstall", "claude", "--yes").output


def test_uninstall_removes_codexs_trust_in_our_hooks_alone(home):
    mine = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "mine"}]}]}}
    write(home, {".codex/hooks.json": json.dumps(mine)})
    wakeon("install", "codex", "--yes")
    config, hooks = home / ".codex/config.toml", home / ".codex/hooks.json"
    installed = json.loads(hooks.read_text())
    installed["hooks"]["Stop"].append({"hooks": [{"type": "command", "command": "later"}]})
    hooks.write_text(json.dumps(installed))
    with config.open("a") as file:
        for place in ("stop:0:0", "stop:1:0", "stop:2:0", "pre_tool_use:0:0"):
            file.write(f'\n[hooks.state."{hooks}:{place}"]\ntrusted_hash = "{place}"\n\n# Note\n')
    wakeon("uninstall", "codex", "--yes")
    assert config.read_text().count("# Note") == 4
    trusted = {
        f"{hooks}:stop:0:0": {"trusted_hash": "stop:0:0"},
        f"{hooks}:stop:1:0": {"trusted_hash": "stop:2:0"},
    }
    assert tomllib.loads(config.read_text()) == {"hooks": {"state": trusted}}


def test_a_linked_settings_file_stays_a_link_with_its_permissions(home):
    write(home, {"dotfiles/settings.json": "{}", ".claude/other": ""})
    (home / "dotfiles/settings.json").chmod(0o644)
    link = home / ".claude/settings.json"
    link.symlink_to(home / "dotfiles/settings.json")
    wakeon("install", "claude", "--yes")
    assert link.is_symlink() and "hooks" in link.read_text()
    assert stat.S_IMODE(link.stat().st_mode) == 0o644
    wakeon("uninstall", "--yes")
    assert link.is_symlink() and link.read_text() == "{}"


@pytest.mark.parametrize(
    ("client", "name", "content", "cause"),
    [
        ("claude", ".claude.json", '{"a": 1\n"b": 2}', "line 2"),
        ("claude", ".claude/settings.json", '{"hooks": [1]}', "hooks should be an object"),
        ("claude", ".claude/settings.json", "{}".encode("utf-16"), "not UTF-8"),
        pytest.param("claude", ".claude.json", '{"a":' + "[" * 5_000, "too deeply", id="nested"),
        ("codex", ".codex/config.toml", "model = \n", "line 1"),
        ("codex", ".codex/config.toml", "a = 1\n[b]\nc = 1\nc = 2\n", "line 4"),
        ("codex", ".codex/config.toml", "mcp_servers = 1\n", "should be a table"),
        ("codex", ".codex/hooks.json", '{"hooks": {"Stop": 1}}', "should be a list"),
        ("opencode", ".config/opencode/tui.json", '{"plugin": "x"}', "should be a list"),
    ],
)
def test_a_faulty_file_stops_the_install_before_any_change(home, client, name, content, cause):
    write(home, {name: content})
    before = contents(home)
    refused = wakeon("install", client, "--yes")
    assert refused.exit_code == 2 and name in refused.output and cause in refused.output
    assert contents(home) == before
    assert wakeon("uninstall", client, "--yes").exit_code in (0, 2)
    assert contents(home) == before


def test_codex_servers_in_an_inline_table_are_kept(home):
    write(home, {".codex/config.toml": 'mcp_servers = { mine = { command = "mine" } }\n'})
    wakeon("install", "codex", "--yes")
    servers = tomllib.loads((home / ".codex/config.toml").read_text())["mcp_servers"]
    assert servers["mine"] == {"command": "mine"} and "command" in servers["wakeon"]
