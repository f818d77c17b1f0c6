"""All use of botocore: endpoints, credentials and signatures. Only `sign` is safe on the loop."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import httpx
from botocore import UNSIGNED
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials
from botocore.exceptions import BotoCoreError, ClientError, HTTPClientError, ProfileNotFound
from botocore.exceptions import ConnectionError as NoConnection
from botocore.session import Session

from wakeon.adapters.contract import AccessDenied, CouldNotLook
from wakeon.adapters.programs import home

__all__ = ["Credentials", "current", "endpoint_and_region", "find_credentials", "sign"]


def endpoint_and_region(
    profile: str | None, endpoint: str | None, region: str | None, environ: Mapping[str, str]
) -> tuple[str, str]:
    """Fill in whichever is missing from the user's AWS settings."""
    with _explained():
        session = _session(profile, environ)
        region = region or session.get_config_variable("region") or "us-east-1"
        endpoint = endpoint or _configured_endpoint(session, environ)
        # The first two options keep botocore from looking for credentials or instance metadata.
        config = Config(
            signature_version=UNSIGNED,
            defaults_mode="standard",
            ignore_configured_endpoint_urls=True,
        )
        client = session.create_client("s3", region, endpoint_url=endpoint, config=config)
        return client.meta.endpoint_url, region


def find_credentials(profile: str | None, environ: Mapping[str, str], instance_role: bool) -> Any:
    """The first of botocore's chain, or None."""
    with _explained():
        session = _session(profile, environ)
        chain = session.get_component("credential_provider")
        if not instance_role:
            chain.remove("iam-role")
        if environment := next((each for each in chain.providers if each.METHOD == "env"), None):
            environment.environ = environ
        return session.get_credentials()


def current(credentials: Any) -> Any:
    """Renew temporary credentials if they are about to expire."""
    with _explained():
        return credentials.get_frozen_credentials()


def sign(request: httpx.Request, credentials: Any, region: str) -> dict[str, str]:
    signed = AWSRequest(request.method, str(request.url))
    S3SigV4Auth(credentials, "s3", region).add_auth(signed)
    return dict(signed.headers)


def _session(profile: str | None, environ: Mapping[str, str]) -> Any:
    """botocore would read this process's variables, which in a daemon are not the caller's."""
    variables = {
        "region": environ.get("AWS_REGION") or environ.get("AWS_DEFAULT_REGION"),
        "config_file": environ.get("AWS_CONFIG_FILE") or f"{home(environ)}/.aws/config",
        "credentials_file": environ.get("AWS_SHARED_CREDENTIALS_FILE")
        or f"{home(environ)}/.aws/credentials",
        "profile": profile,
    }
    # Each tuple is: the name in the config file, the variable, the default, a conversion.
    sources = dict.fromkeys(variables, (None, None, None, None))
    session = Session({**sources, "region": ("region", None, None, None)})
    for name, value in variables.items():
        if value:
            session.set_config_variable(name, value)
    return session


def _configured_endpoint(session: Any, environ: Mapping[str, str]) -> str | None:
    profile = session.get_scoped_config()
    services = session.full_config.get("services", {}).get(profile.get("services"), {})
    found = (
        environ.get("AWS_ENDPOINT_URL_S3"),
        environ.get("AWS_ENDPOINT_URL"),
        services.get("s3", {}).get("endpoint_url"),
        profile.get("endpoint_url"),
    )
    return next(filter(None, found), None)


@contextmanager
def _explained() -> Iterator[None]:
    """botocore's messages can quote a credential helper's output, so only their kind is kept."""
    try:
        yield
    except ProfileNotFound as error:
        raise AccessDenied(f"there is no AWS profile `{error.kwargs['profile']}`") from None
    except (NoConnection, HTTPClientError):
        raise CouldNotLook("the service that renews AWS credentials did not answer") from None
    except (BotoCoreError, ClientError, ValueError, OSError, RuntimeError) as error:
        raise AccessDenied(
            f"the AWS settings or credentials are not usable ({type(error).__name__}); "
            "try `aws sts get-caller-identity`"
        ) from None
