"""The processes that get killed. They are forked from one that has imported this module, so that
a storm spends its time in wakeon and not in starting Python."""

import asyncio
import gc
import importlib
import logging
import os
import sys

import pydantic.dataclasses

from tests.proof.storm.journal import Journal, JournalHost
from tests.proof.storm.plan import SOURCES
from tests.proof.storm.workload import Workload
from wakeon import WaitSystem
from wakeon.adapters import client
from wakeon.adapters.catalog import Catalog
from wakeon.hosts.daemon import server
from wakeon.hosts.daemon.home import Home


def embedding_host(plan, environ):
    async def live():
        journal = Journal(plan)
        host = JournalHost(journal)
        async with WaitSystem(plan.store, host=host, settings=plan.settings) as waits:
            await Workload(plan, journal, [waits]).run()

    _settle_in(plan, environ)
    asyncio.run(live())


def daemon(plan, environ):
    _settle_in(plan, environ)
    server.main(Home(), leaves_when_idle=False, on_ready=lambda: None)


def _settle_in(plan, environ):
    os.environ.clear()
    os.environ.update(environ)
    logging.basicConfig(filename=plan.store.with_name("daemon.log"))


def _build_validators():
    for source in SOURCES:
        Catalog({}).adapter(source)
    modules = [module for name, module in sys.modules.items() if name.startswith("wakeon.")]
    for each in {v for module in modules for v in vars(module).values() if isinstance(v, type)}:
        if issubclass(each, pydantic.BaseModel) and each is not pydantic.BaseModel:
            each.model_rebuild(raise_errors=False)
        elif pydantic.dataclasses.is_pydantic_dataclass(each):
            pydantic.dataclasses.rebuild_dataclass(each, raise_errors=False)


_build_validators()
for _module in ("anyio._backends._asyncio", "ctypes", "httpcore", "structlog"):
    importlib.import_module(_module)
client._default_tls()
gc.freeze()
