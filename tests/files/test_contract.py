import os

import pytest

from tests.files.support import on, sums
from wakeon.testing import AdapterContract, Scenario

CONDITIONS = {
    "exists": ({}, ""),
    "manifest": ({}, sums({"a.bin": b"a"})),
    "csv": ({"columns": ["id"]}, "id\n1\n"),
    "contains": ({"text": "ready"}, "starting\nready\n"),
    "quiet": ({"seconds": 3}, "data"),
}


class TestFileConditions(AdapterContract):
    @pytest.fixture(params=CONDITIONS)
    def scenario(self, request, offline):
        parameters, content = CONDITIONS[request.param]
        path = offline.write("out/a.bin", "a").with_name("target")
        return Scenario(
            on("out/target", request.param, **parameters),
            lambda: path.write_text(content),
            caller=offline.caller,
            break_reads=lambda: os.mkfifo(path),
            repair_reads=path.unlink,
        )
