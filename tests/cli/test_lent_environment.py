import asyncio

from wakeon.hosts.daemon.environment import Environment


def test_a_token_outlives_its_client_and_a_choice_of_cluster_does_not():
    environ = Environment({"KUBECONFIG": "staging"})
    environ.borrow({"GH_TOKEN": "a", "AWS_PROFILE": "ci", "npm_config_registry": "b"})
    environ.borrow({})
    assert environ["AWS_PROFILE"] == "ci"
    environ.borrow({"PATH": "/bin"})
    assert environ == {"GH_TOKEN": "a", "PATH": "/bin"}


async def test_a_call_sees_its_own_client_and_what_it_started_does_not_keep_that():
    environ = Environment({})

    async def later():
        return environ["KUBECONFIG"]

    with environ.of({"KUBECONFIG": "staging"}):
        environ.borrow({"KUBECONFIG": "production"})
        assert environ["KUBECONFIG"] == "staging"
        actor = asyncio.create_task(later())
    assert await actor == "production"


def test_a_command_does_not_inherit_the_kubeconfig_of_an_earlier_one(terminal):
    first = terminal.run("rollout", "web", env={"KUBECONFIG": "staging.yaml"})
    second = terminal.run("rollout", "web")
    assert "no kubeconfig at" in first.stderr and "work/staging.yaml" in first.stderr
    assert ".kube/config" in second.stderr
