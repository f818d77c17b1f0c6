"""The workflows of the Temporal tests."""

from datetime import timedelta

from temporalio import workflow

from wakeon.hosts.temporal import wait_for


@workflow.defn
class Waiter:
    """Waits for each request in turn, and returns the wakes."""

    def __init__(self):
        self.woken = []

    @workflow.run
    async def run(self, requests: list, options: dict) -> list:
        for name in ("check_every", "patience"):
            if name in options:
                options[name] = timedelta(seconds=options[name])
        for request in requests:
            self.woken.append((await wait_for(request, **options)).model_dump(mode="json"))
        return self.woken

    @workflow.query
    def wakes(self) -> list:
        return self.woken
