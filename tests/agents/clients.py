"""The real clients, each in an emptied environment with a fresh home, driven through tmux."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

from tests.agents.model import Call
from wakeon.hosts.daemon.client import Client as DaemonClient
from wakeon.hosts.daemon.client import NotRunning
from wakeon.hosts.daemon.home import Home

TOOLS = Path(__file__).parents[2] / ".tools" / "agents"
DUMMY_KEY = "dummy-key-for-the-scripted-model"
MAKE_CHECKOUT = (
    "git init -q && echo 'the answer is 42' > notes.txt && git add ."
    " && git -c user.name=test -c user.email=test@localhost commit -qm first"
)


def until(condition, what, seconds=60):
    """Real clients offer no events to wait on, so this polls."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out: {what() if callable(what) else what}"
        time.sleep(0.05)
    return result


class Terminal:
    """One client in one tmux session."""

    def __init__(self, client, arguments):
        self.client = client
        self.name = f"terminal{len(client.terminals)}"
        command = shlex.join([client.name, *arguments])
        client.tmux(
            "new-session", "-d", "-s", self.name, "-x", "180", "-y", "70", f"exec {command}"
        )

    @property
    def screen(self):
        return self.client.tmux("capture-pane", "-p", "-J", "-t", self.name).stdout

    def shows(self, text):
        until(lambda: text in self.screen, lambda: f"no {text!r} in\n{self.screen}")

    def press(self, *keys):
        self.client.tmux("send-keys", "-t", self.name, *keys)

    def type(self, text):
        self.press("-l", text)
        self.shows(text)
        time.sleep(0.7)  # An Enter that follows at once is taken for part of a paste.
        self.press("Enter")

    def interrupt(self):
        for _ in range(2 if self.client.name == "opencode" else 1):
            self.press("Escape")
            time.sleep(0.3)

    def close(self):
        self.type("/exit")
        until(lambda: self.client.tmux("has-session", "-t", self.name).returncode, "exit")


class Client:
    name: str
    ready: str
    """What the screen shows once the TUI takes input."""
    flags = alone = ()

    def __init__(self, root, model):
        self.root, self.model = root, model
        self.home, self.workspace = root / "home", root / "workspace"
        self.home.mkdir()
        self.workspace.mkdir()
        self.terminals = []
        programs = [TOOLS / "node_modules" / ".bin", Path(sys.executable).parent, TOOLS / "bin"]
        self.environment = {
            "HOME": str(self.home),
            "PATH": os.pathsep.join([*map(str, programs), "/usr/bin", "/bin"]),
            "LANG": "C.UTF-8",
            "SHELL": "/bin/sh",
            "TERM": "xterm-256color",
            "WAKEON_HOME": str(root / "wakeon"),
        }
        self.configure()

    def write(self, name, content):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))

    def run(self, *command):
        return subprocess.run(
            command,
            env=self.environment,
            cwd=self.workspace,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=180,
        )

    def wakeon(self, *arguments):
        done = self.run("wakeon", *arguments)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def install(self):
        assert self.run("sh", "-c", MAKE_CHECKOUT).returncode == 0
        self.wakeon("install", self.name, "--yes")

    def kill_daemon(self):
        os.kill(self.daemon("hello")["pid"], signal.SIGKILL)

    def daemon(self, method, **params):
        with DaemonClient(Home(self.root / "wakeon"), start=False) as daemon:
            return daemon.call(method, **params)

    def waits(self):
        try:
            return self.daemon("list", finished=True)
        except NotRunning:
            return []

    def tmux(self, *arguments):
        return self.run("tmux", "-S", str(self.root / "tmux"), "-f", "/dev/null", *arguments)

    def open(self, *arguments):
        terminal = Terminal(self, [*arguments, *self.flags])
        self.terminals.append(terminal)
        self.greet(terminal)
        return terminal

    def greet(self, terminal):
        terminal.shows(self.ready)


class Claude(Client):
    name = "claude"
    ready = "? for shortcuts"
    flags = ("--permission-mode", "manual")
    reopen = ("--resume",)
    headless = ("-p",)
    approval = "Do you want to proceed"
    clear = "/clear"

    def configure(self):
        self.environment |= {
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": DUMMY_KEY,
            "DISABLE_AUTOUPDATER": "1",
            "CLAUDE_CODE_TMPDIR": str(self.root),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }
        self.write(
            ".claude.json",
            {
                "hasCompletedOnboarding": True,
                "theme": "dark",
                "customApiKeyResponses": {"approved": [DUMMY_KEY[-20:]], "rejected": []},
                "projects": {str(self.workspace): {"hasTrustDialogAccepted": True}},
            },
        )
        self.write(".claude/settings.json", {"permissions": {"allow": ["Bash", "Write"]}})

    def tool(self, name, arguments):
        return Call(f"mcp__wakeon__{name}", arguments)

    def shell(self, command):
        return Call("Bash", {"command": command})

    def read_file(self, name):
        return Call("Read", {"file_path": str(self.workspace / name)})

    def write_file(self, name):
        return Call("Write", {"file_path": str(self.workspace / name), "content": "x"})


class Codex(Client):
    name = "codex"
    ready = "scripted default"
    reopen = ("resume",)
    # Its shared server keeps a Session open for a minute after the TUI has left.
    alone = ("--no-daemon",)
    headless = ("exec",)
    approval = "Allow the wakeon"
    clear = "/clear"

    def configure(self):
        self.environment["SCRIPTED_KEY"] = DUMMY_KEY
        self.write(
            ".codex/config.toml",
            f"""\
model = "scripted"
model_provider = "scripted"
model_auto_compact_token_limit = 100_000
approval_policy = "never"
sandbox_mode = "danger-full-access"
check_for_update_on_startup = false
mcp_optional_startup_grace_ms = 30000

[analytics]
enabled = false

[model_providers.scripted]
name = "scripted"
base_url = "{self.model.url}/v1"
wire_api = "responses"
env_key = "SCRIPTED_KEY"

[projects."{self.workspace}"]
trust_level = "trusted"
""",
        )

    def greet(self, terminal):
        question = "Trust all and continue"
        if "trusted_hash" not in (self.home / ".codex/config.toml").read_text():
            terminal.shows(question)
            time.sleep(0.7)
            terminal.press("2")
            time.sleep(0.3)
            if question in terminal.screen:
                terminal.press("Enter")
        terminal.shows(self.ready)

    def tool(self, name, arguments):
        return Call(name, arguments, namespace="mcp__wakeon")

    def shell(self, command):
        return Call("exec_command", {"cmd": command})

    def read_file(self, name):
        return self.tool("ReadWorkspace", {"path": name})

    def write_file(self, name):
        patch = f"*** Begin Patch\n*** Add File: {name}\n+x\n*** End Patch"
        return self.shell(f"apply_patch <<'END'\n{patch}\nEND")


class Opencode(Client):
    name = "opencode"
    ready = "ctrl+p commands"
    reopen = ("--session",)
    headless = ("run",)
    approval = "Allow once"
    clear = "/new"

    def configure(self):
        for feature in "MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD":
            self.environment[f"OPENCODE_DISABLE_{feature}"] = "1"
        # opencode fetches its plugin SDK at start, and retries for minutes without this.
        self.environment["npm_config_offline"] = "true"
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{self.model.url}/v1", "apiKey": DUMMY_KEY},
            "models": {"scripted": {"limit": {"context": 100_000, "output": 1_000}}},
        }
        self.write(
            ".config/opencode/opencode.json",
            {"model": "scripted/scripted", "provider": {"scripted": provider}},
        )

    def tool(self, name, arguments):
        return Call(f"wakeon_{name}", arguments)

    def shell(self, command):
        return Call("bash", {"command": command, "description": "Run it"})

    def read_file(self, name):
        return Call("read", {"filePath": str(self.workspace / name)})

    def write_file(self, name):
        return Call("write", {"filePath": str(self.workspace / name), "content": "x"})
