import click

from wakeon.cli.waiting import Request, wait_command


@wait_command("s3")
@click.argument("url")
@click.argument("condition", type=click.Choice(["available", "replaced"]), default="available")
@click.option("--endpoint-url", "endpoint", help="A compatible store. [default: AWS's settings]")
@click.option("--profile", help="An AWS profile.")
def command(condition: str, **resource: str | None) -> Request:
    """Wait until the object s3://BUCKET/KEY exists, or is replaced."""
    return {"source": "s3", "resource": resource, "condition": {"type": condition}}
