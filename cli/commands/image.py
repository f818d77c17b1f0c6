import click

from wakeon.cli.waiting import Request, wait_command


@wait_command("image")
@click.argument("name")
@click.argument("condition", type=click.Choice(["available", "moved"]), default="available")
def command(name: str, condition: str) -> Request:
    """Wait until the image REGISTRY/REPOSITORY:TAG is pushed, or its tag moves."""
    return {"source": "oci", "resource": {"image": name}, "condition": {"type": condition}}
