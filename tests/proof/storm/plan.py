"""What each wait of a storm is, as a function of the seed and its number."""

import random
from dataclasses import dataclass
from pathlib import Path

from wakeon import Caller

SOURCES = {"signal": 85, "file": 12, "shell_run": 2, "github": 1}
REPOSITORY = "acme/storm"
SESSIONS = 50


@dataclass(frozen=True)
class Wait:
    number: int
    source: str
    # "early": true before it is registered. "parked": true only once the killing is over.
    fate: str
    delay: float

    @property
    def session_id(self):
        return f"s{self.number % SESSIONS}"

    @property
    def deduplicates(self):
        return self.number % 2 == 0

    @property
    def exit_code(self):
        return self.number % 4


@dataclass(frozen=True)
class Plan:
    folder: Path
    seed: int
    size: int
    sources: tuple[str, ...]
    github_url: str

    def __iter__(self):
        return map(self.wait, range(self.size))

    def wait(self, number):
        chance = random.Random(self.seed * 10**9 + number)
        # The first few take each source in turn, so that a small storm has them all.
        [source] = self.sources[number : number + 1] or chance.choices(
            self.sources, [SOURCES[each] for each in self.sources]
        )
        fates = {"plain": 80, "cancelled": 8}
        if source in ("signal", "file"):
            fates |= {"expires": 3, "parked": 3, "early": 10 * (source == "file")}
        [fate] = chance.choices(list(fates), list(fates.values()))
        return Wait(number, source, fate, chance.expovariate(30))

    @property
    def workspace(self):
        return self.folder / "work"

    @property
    def store(self):
        return self.folder / "home" / "waits.db"

    @property
    def settings(self):
        github = {"api_url": self.github_url, "token_env": "STORM_TOKEN"}
        return {
            "polling": {"base_seconds": 0.5, "max_seconds": 5},
            "limits": {"max_consecutive_wakes": 10**9},
            "connections": {"github": github} if "github" in self.sources else {},
        }

    def caller(self, wait):
        return Caller(
            session_id=wait.session_id,
            workspace=str(self.workspace),
            labels={"number": str(wait.number), "deduplicates": str(wait.deduplicates).lower()},
        )

    def file(self, wait):
        return self.workspace / f"out{wait.number % 3}" / f"{wait.number}.done"

    def command(self, wait):
        script = f"echo {wait.number} >> $0/ran; sleep {wait.delay * 5:.2f}; exit {wait.exit_code}"
        return ["sh", "-c", script, str(self.workspace)]

    def request(self, wait, pull=None):
        resource, condition = {
            "signal": ({"name": f"go-{wait.number}"}, "received"),
            "file": ({"path": str(self.file(wait))}, "exists"),
            "github": ({"repo": REPOSITORY, "number": pull}, "merged"),
        }[wait.source]
        return {
            "source": wait.source,
            "resource": resource,
            "condition": {"type": condition},
            "timeoutSeconds": 0.05 + wait.delay * 10 if wait.fate == "expires" else 86_400,
        }
