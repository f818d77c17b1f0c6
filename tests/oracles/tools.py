"""GitHub's published schemas and the real `gh`, as `make github-oracles` installs them."""

import subprocess
from pathlib import Path

from tests.github.simulator.server import TOKEN

TOOLS = Path(__file__).parents[2] / ".tools" / "github"
OPENAPI = TOOLS / "api.github.com.json"
GRAPHQL_SCHEMA = TOOLS / "schema.graphql"
GH = TOOLS / "gh" / "bin" / "gh"


def start_gh(github, home, *arguments, token=TOKEN):
    """Start `gh` with nothing of the user's, and the simulator as its only way out."""
    environment = {
        "HOME": str(home),
        "GH_CONFIG_DIR": str(home),
        "GH_HOST": "github.localhost",
        "GH_TOKEN": token,
        "GH_TELEMETRY": "false",
        "GH_NO_UPDATE_NOTIFIER": "1",
        "HTTP_PROXY": github.origin,
        "HTTPS_PROXY": github.origin,
    }
    return subprocess.Popen(
        [GH, *map(str, arguments)],
        env=environment,
        cwd=home,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
