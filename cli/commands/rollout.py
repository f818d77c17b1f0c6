import click

from wakeon.cli.waiting import Request, wait_command


@wait_command("rollout")
@click.argument("deployment")
@click.option("-n", "--namespace", help="[default: the context's]")
@click.option("--image", help="Wait for the rollout of this image, even if it is not applied yet.")
@click.option("--revision", type=int, help="Wait for the rollout of this revision.")
@click.option("--context", help="A context of the kubeconfig.")
@click.option("--kubeconfig", type=click.Path(exists=True, dir_okay=False, resolve_path=True))
def command(
    deployment: str, image: str | None, revision: int | None, **where: str | None
) -> Request:
    """Wait until a Kubernetes Deployment has rolled out, failed or been rolled back."""
    return {
        "source": "kubernetes",
        "resource": {"deployment": deployment, **where},
        "condition": {"type": "rollout", "image": image, "revision": revision},
    }
