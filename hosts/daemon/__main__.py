"""The daemon as a client starts it: its output closes when it is ready, or carries its error."""

import json
import os
import sys

from wakeon.hosts.daemon.home import Home
from wakeon.messages.errors import WakeonError

_MAX_LOG_BYTES = 5_000_000


def _write_to_log(home: Home) -> None:
    from logging import basicConfig
    from logging.handlers import RotatingFileHandler

    # A daemon can run for months, with a Host or a provider failing all the while.
    handler = RotatingFileHandler(home.log, maxBytes=_MAX_LOG_BYTES, backupCount=1)
    basicConfig(format="%(asctime)s %(message)s", handlers=[handler], force=True)
    with home.log.open("ab") as log:
        os.dup2(log.fileno(), sys.stdout.fileno())
        os.dup2(log.fileno(), sys.stderr.fileno())


def _serve() -> None:
    from wakeon.hosts.daemon.server import main

    home = Home()
    try:
        main(home, leaves_when_idle=True, on_ready=lambda: _write_to_log(home))
    except WakeonError as error:
        print(json.dumps([error.code, str(error)]))


# The first process exits at once, so that the client has no child to reap later.
if __name__ == "__main__" and os.fork() == 0:
    _serve()
