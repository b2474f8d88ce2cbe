"""AWS Signature Version 4, with an access key or the server's own identity.

botocore is optional for its size, and only finds the server's identity. Its clients would read the
server's environment and files, and connect past the guard.
"""

import hmac
import re
import time
from base64 import urlsafe_b64encode
from collections.abc import Generator, Iterable
from hashlib import sha256
from typing import NamedTuple
from urllib.parse import quote

import httpx

from lowtide.sources.base import SourceError
from lowtide.sources.clouds.options import AWS_REGION, CloudOptions
from lowtide.units import MINUTE

ALGORITHM = "AWS4-HMAC-SHA256"
STS_VERSION = "2011-06-15"
RENEW_SECONDS = 10 * MINUTE  # Temporary keys last an hour, and botocore's 10 minutes at least.

_DOMAINS = {"cn": "amazonaws.com.cn", "eusc": "amazonaws.eu"}  # By the start of a region's name.
_FIXES = {
    "InvalidClientTokenId": "Check the access key ID, and that the region is enabled.",
    "UnrecognizedClientException": "Check the access key ID, and that the region is enabled.",
    "SignatureDoesNotMatch": "Check the secret access key, and the server's clock.",
    "InvalidSignatureException": "Check the secret access key, the region and the server's clock.",
    "AccessDenied": "Check the role's trust policy and external ID, and allow sts:AssumeRole.",
    "AccessDeniedException": "Allow aps:QueryMetrics on the workspace.",
}


class Keys(NamedTuple):
    id: str
    secret: str
    session: str | None = None


class AwsSigner(httpx.Auth):
    """As an httpx client's auth, it signs queries to Amazon's managed Prometheus."""

    def __init__(self, options: CloudOptions, host: str, client: httpx.Client) -> None:
        self._options, self._client = options, client
        self._region = options.aws_region or next(filter(AWS_REGION.fullmatch, host.split(".")), "")
        if not AWS_REGION.fullmatch(self._region):
            message = "The URL does not show an AWS region. Give one, such as eu-west-1."
            raise SourceError(message, retry=False)
        domain = _DOMAINS.get(self._region.partition("-")[0], "amazonaws.com")
        self._sts = f"https://sts.{self._region}.{domain}/"
        self._keys = Keys("", "")
        self._renew_at = 0.0

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        reply = yield self._signed(request, "aps", self._current_keys())
        code = reply.headers.get("x-amzn-ErrorType", "").partition(":")[0]
        if code in _FIXES:
            raise SourceError(f"AWS refused the query ({code}). {_FIXES[code]}", retry=False)

    def eks_token(self, cluster: str) -> str:
        """A presigned GetCallerIdentity URL, which EKS forwards to STS. It lasts 15 minutes."""
        if not re.fullmatch(r"[A-Za-z0-9_-]+", cluster):
            raise SourceError("Give the EKS cluster name, which a token is made for.", retry=False)
        keys, now, url = self._current_keys(), _now(), httpx.URL(self._sts)
        headers = {"host": url.host, "x-k8s-aws-id": cluster}
        query = {
            "Action": "GetCallerIdentity",
            "Version": STS_VERSION,
            "X-Amz-Algorithm": ALGORITHM,
            "X-Amz-Credential": f"{keys.id}/{self._scope(now, 'sts')}",
            "X-Amz-Date": now,
            "X-Amz-Expires": str(MINUTE),
            "X-Amz-SignedHeaders": ";".join(headers),
        } | ({"X-Amz-Security-Token": keys.session} if keys.session else {})
        request = httpx.Request("GET", url.copy_with(query=_canonical_query(query.items())))
        signature = self._signature(request, headers, "sts", keys, now)
        signed = f"{request.url}&X-Amz-Signature={signature}"
        return "k8s-aws-v1." + urlsafe_b64encode(signed.encode()).decode().rstrip("=")

    def _signed(self, request: httpx.Request, service: str, keys: Keys) -> httpx.Request:
        if parameters := request.url.params.multi_items():
            request.url = request.url.copy_with(query=_canonical_query(parameters))
        now = _now()
        headers = {"host": request.headers["Host"], "x-amz-date": now}
        headers |= {"x-amz-security-token": keys.session} if keys.session else {}
        request.headers.update(headers)
        request.headers["Authorization"] = (
            f"{ALGORITHM} Credential={keys.id}/{self._scope(now, service)}, "
            f"SignedHeaders={';'.join(headers)}, "
            f"Signature={self._signature(request, headers, service, keys, now)}"
        )
        return request

    def _signature(
        self, request: httpx.Request, headers: dict[str, str], service: str, keys: Keys, now: str
    ) -> str:
        """`headers` are those to sign, in lower case and in order."""
        path, _, query = request.url.raw_path.decode().partition("?")
        canonical = [
            *(request.method, quote(re.sub("/+", "/", path)), query),
            *(f"{name}:{value}" for name, value in headers.items()),
            *("", ";".join(headers), sha256(request.read()).hexdigest()),
        ]
        scope, digest = self._scope(now, service), sha256("\n".join(canonical).encode()).hexdigest()
        key = f"AWS4{keys.secret}".encode()
        for part in (*scope.split("/"), f"{ALGORITHM}\n{now}\n{scope}\n{digest}"):
            key = hmac.digest(key, part.encode(), "sha256")
        return key.hex()

    def _scope(self, now: str, service: str) -> str:
        return f"{now[:8]}/{self._region}/{service}/aws4_request"

    def _current_keys(self) -> Keys:
        options = self._options
        if time.monotonic() >= self._renew_at:
            secret = options.aws_secret_access_key.get_secret_value()
            own = options.aws_identity
            keys = _servers_keys() if own else Keys(options.aws_access_key_id, secret)
            self._keys = self._assume_role(keys) if options.aws_role_arn else keys
            self._renew_at = time.monotonic() + RENEW_SECONDS
        return self._keys

    def _assume_role(self, keys: Keys) -> Keys:
        form = {
            "Action": "AssumeRole",
            "Version": STS_VERSION,
            "RoleArn": self._options.aws_role_arn,
            "RoleSessionName": "lowtide",
        }
        if self._options.aws_external_id:
            form["ExternalId"] = self._options.aws_external_id
        request = self._client.build_request("POST", self._sts, data=form)
        reply = self._client.send(self._signed(request, "sts", keys))
        said = dict(re.findall(r"<(\w{1,40})>\s*([\w+/=-]+)\s*</", reply.text, re.ASCII))
        parts = [said.get(name, "") for name in ("AccessKeyId", "SecretAccessKey", "SessionToken")]
        if reply.is_success and all(parts):
            return Keys(*parts)
        code = said.get("Code", f"HTTP {reply.status_code}")[:60]
        fix = _FIXES.get(code, "If this lasts, check the role's ARN and the region.")
        message = f"AWS did not let Lowtide assume the role ({code}). {fix}"
        raise SourceError(message, retry=code not in _FIXES)


def _now() -> str:
    return time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())


def _canonical_query(parameters: Iterable[tuple[str, str]]) -> bytes:
    """As AWS signs it: in order, and with a space as %20, never +."""
    pairs = sorted((quote(name, ""), quote(value, "")) for name, value in parameters)
    return "&".join(map("=".join, pairs)).encode()


def _servers_keys() -> Keys:
    """Not guarded: an instance's role comes from an address that the guard refuses."""
    try:
        from botocore import session
        from botocore.exceptions import BotoCoreError, ClientError
    except ImportError:
        fix = "Install Lowtide with `pip install '.[aws]'`, or give an access key."
        message = f"The server's own AWS identity needs botocore. {fix}"
        raise SourceError(message, retry=False) from None
    try:
        if found := session.Session().get_credentials():
            keys = found.get_frozen_credentials()
            return Keys(keys.access_key, keys.secret_key, keys.token)
    except (BotoCoreError, ClientError, OSError):
        pass
    raise SourceError(
        "The server's own AWS identity gave no keys. Give it a role, set AWS_PROFILE, or give an "
        "access key.",
        retry=True,
    )
