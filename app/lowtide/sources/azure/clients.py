"""The SDK's clients, set up from a source's options, and what their errors mean."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote, urlencode

from azure.core import PipelineClient
from azure.core.exceptions import HttpResponseError
from azure.core.pipeline import policies
from azure.core.rest import HttpRequest
from azure.monitor.query import LogsQueryClient
from azure.monitor.querymetrics import MetricsClient

from lowtide.sources.azure.credentials import EntraCredential
from lowtide.sources.azure.options import AzureOptions
from lowtide.sources.azure.transport import pipeline_options
from lowtide.sources.base import Access, SourceError
from lowtide.sources.guard import parse_url
from lowtide.sources.http import guarded_client, tls_context

MAX_PAGES = 1000  # Of one list. More means that the pages lead in a circle.


class RefusedError(SourceError):
    """Azure answered with an error status."""

    def __init__(self, what: str, role: str, status: int, body: str) -> None:
        self.status = status
        self.codes = re.findall(r'"code"\s*:\s*"(\w{1,80})"', body)
        passing = status >= 500 or status == 408 or "ExpiredAuthenticationToken" in self.codes
        if passing:
            fix = "Lowtide will try again."
        elif status in (401, 403):
            fix = f"Give the identity the {role} role there."
        else:
            fix = "Check the source's IDs, names and URLs."
        answer = " ".join([f"HTTP {status}", *self.codes[:1]])
        super().__init__(f"Azure did not give {what} ({answer}). {fix}", retry=passing)


@contextmanager
def reading(what: str, role: str = "Monitoring Reader") -> Iterator[None]:
    """Turn whatever goes wrong while a reply is fetched and read into a SourceError."""
    unreadable = f"Azure's reply for {what} could not be read. If this lasts, check the URLs."
    try:
        yield
    except HttpResponseError as error:
        response: Any = error.response
        if response is None or response.status_code < 400:
            raise SourceError(unreadable, retry=True) from None
        raise RefusedError(what, role, response.status_code, response.text()) from None
    except (AttributeError, LookupError, TypeError, ValueError):
        raise SourceError(unreadable, retry=True) from None


class Clients:
    def __init__(self, options: AzureOptions, access: Access) -> None:
        self._options = options
        self._credential = EntraCredential(
            access,
            tenant_id=options.tenant_id,
            client_id=options.client_id,
            client_secret=options.client_secret.get_secret_value(),
            authority_url=options.authority_url,
            ca_certificate=options.ca_certificate,
        )
        self._http = guarded_client(access, ssl_context=tls_context(options.ca_certificate))
        self._pipeline = pipeline_options(self._http, access)
        scope = f"{options.management_url}/.default"
        self._management: PipelineClient[Any, Any] = PipelineClient(
            options.management_url,
            policies=[
                policies.UserAgentPolicy("Lowtide"),
                policies.RedirectPolicy(),
                policies.BearerTokenCredentialPolicy(self._credential, scope),
                policies.SensitiveHeaderCleanupPolicy(),  # No token follows a redirect elsewhere.
            ],
            **self._pipeline,
        )
        self.logs = LogsQueryClient(self._credential, endpoint=options.logs_url, **self._pipeline)

    def batch_metrics(self, region: str) -> MetricsClient:
        url = self._options.metrics_url
        return MetricsClient(
            url.replace("{region}", region),
            self._credential,
            audience=url.replace("{region}.", ""),
            **self._pipeline,
        )

    def get(self, path: str, parameters: dict[str, object]) -> Any:
        """A Resource Manager reply as plain JSON. A parameter that is None is left out."""
        given = {name: value for name, value in parameters.items() if value is not None}
        query = urlencode(given, quote_via=quote).encode()
        url = parse_url(self._options.management_url).copy_with(path=path, query=query)
        return self._json(str(url))

    def list(self, path: str, api_version: str) -> Iterator[Any]:
        home = parse_url(self._options.management_url)
        page = self.get(path, {"api-version": api_version})
        for _ in range(MAX_PAGES):
            yield from page["value"]
            if not page.get("nextLink"):
                return
            url = parse_url(page["nextLink"])
            if (url.scheme, url.netloc) != (home.scheme, home.netloc):  # It would get our token.
                message = f"A list goes on at {url.host}, which is not the management URL."
                raise SourceError(f"{message} Check that URL.", retry=False)
            page = self._json(str(url))
        raise SourceError(f"The list at {path} has over {MAX_PAGES} pages.", retry=True)

    def _json(self, url: str) -> Any:
        request = HttpRequest("GET", url, headers={"Accept": "application/json"})
        response = self._management.send_request(request)
        response.raise_for_status()
        return response.json()

    def close(self) -> None:
        self._http.close()
        self._credential.close()
