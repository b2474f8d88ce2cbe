"""From a source's options to signed requests. Each cloud's library is imported on first use."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

import httpx

from lowtide.sources.azure.clouds import PUBLIC, cloud_of
from lowtide.sources.base import Access, SourceError
from lowtide.sources.clouds.options import CloudOptions
from lowtide.sources.http import guarded_client
from lowtide.units import MIB

if TYPE_CHECKING:
    from lowtide.sources.clouds.aws import AwsSigner

TOKEN_SECONDS = 30  # Token endpoints answer in about a second.
AKS_SCOPE = "6dae42f8-4368-4678-94ff-3960e28e3630/.default"  # The same for every AKS cluster.
_GOOGLE = "https://www.googleapis.com/auth"
MONITORING_SCOPES = (f"{_GOOGLE}/monitoring.read",)
# Without the second, a cluster knows the account by its number and not by its address.
GKE_SCOPES = (f"{_GOOGLE}/cloud-platform", f"{_GOOGLE}/userinfo.email")


@contextmanager
def prometheus_auth(
    options: CloudOptions, access: Access, host: str
) -> Iterator[httpx.Auth | None]:
    """For the queries to a managed Prometheus; None if the options name no cloud."""
    _check_access(options, access)
    if options.provider == "aws":
        with _aws_signer(options, access, host) as signer:
            yield signer
    elif options.provider:
        with _tokens(options, access, host, for_cluster=False) as token:
            yield _Bearer(token)
    else:
        yield None


def cluster_token(options: CloudOptions, access: Access, host: str, eks_cluster: str) -> str:
    """A bearer token for AKS, GKE or EKS that outlasts a poll."""
    _check_access(options, access)
    if options.provider == "aws":
        with _aws_signer(options, access, host) as signer:
            return signer.eks_token(eks_cluster)
    with _tokens(options, access, host, for_cluster=True) as token:
        return token()


class _Bearer(httpx.Auth):
    def __init__(self, token: Callable[[], str]) -> None:
        self._token = token

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        request.headers["Authorization"] = f"Bearer {self._token()}"
        yield request


def _check_access(options: CloudOptions, access: Access) -> None:
    is_own = options.azure_identity or options.google_identity or options.aws_identity
    if is_own and not access.operator:
        raise SourceError(
            "Only a source added on the command line may use the server's own files or identity. "
            "Give a token or a cloud's keys.",
            retry=False,
        )


def _token_client(access: Access) -> httpx.Client:
    """A client for token requests, with the public CAs and none of the source's headers."""
    return guarded_client(access, max_bytes=MIB, max_seconds=TOKEN_SECONDS)


@contextmanager
def _aws_signer(options: CloudOptions, access: Access, host: str) -> Iterator["AwsSigner"]:
    from lowtide.sources.clouds.aws import AwsSigner

    with _token_client(access) as client:
        yield AwsSigner(options, host, client)


@contextmanager
def _tokens(
    options: CloudOptions, access: Access, host: str, *, for_cluster: bool
) -> Iterator[Callable[[], str]]:
    """Yield a function that returns a current token from Google or Entra."""
    if options.provider == "google":
        from lowtide.sources.clouds.google import GoogleToken

        scopes = GKE_SCOPES if for_cluster else MONITORING_SCOPES
        with _token_client(access) as client:
            yield GoogleToken(options.google_key.get_secret_value(), scopes, client)
        return
    from lowtide.sources.azure.credentials import EntraCredential

    cloud = cloud_of(host, options.authority_url.lower().rstrip("/"))
    credential = EntraCredential(
        access,
        tenant_id=options.tenant_id,
        client_id=options.client_id,
        client_secret=options.client_secret.get_secret_value(),
        # For the public cloud, the server's own identity follows AZURE_AUTHORITY_HOST.
        authority_url=options.authority_url or ("" if cloud is PUBLIC else cloud.authority_url),
    )
    with closing(credential):
        scope = AKS_SCOPE if for_cluster else cloud.prometheus_scope
        yield lambda: credential.get_token(scope).token
