"""The options of a Prometheus source."""

import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import unquote

from pydantic import Field, SecretStr, ValidationInfo, field_validator, model_validator

from lowtide.sources.base import (
    Advanced,
    Multiline,
    OperatorOnly,
    SourceError,
    split_list,
)
from lowtide.sources.clouds.options import CloudOptions
from lowtide.sources.guard import parse_url

MAX_QUERY_LENGTH = 15_000  # Characters. VictoriaMetrics takes 16 KB.

_SIGN_IN = re.compile(r"(\s*https?://)([^/:]*):?([^/]*)@(.*)", re.I | re.S)
_PAGE = re.compile(r"/(api/v1(/query(_range)?|/remote_write)?|graph|query|vmui|targets)/?$")
_HEADER = re.compile(r"([A-Za-z0-9_-]+)\s*:\s*([ -~]+)")
_RESERVED_HEADERS = ("host", "content-length", "content-type", "transfer-encoding")


def label_names(text: str) -> list[str]:
    """Kubernetes label names, as kube-state-metrics and relabelling rules spell them."""
    return [re.sub(r"[^a-zA-Z0-9]", "_", name) for name in split_list(text)]


def parse_headers(text: str) -> dict[str, str]:
    headers = {}
    for line in filter(None, map(str.strip, text.splitlines())):
        match = _HEADER.fullmatch(line)
        if not match or match[1].lower() in _RESERVED_HEADERS:
            raise ValueError(
                "Give one header a line, as Name: value. Host and Content-* are fixed."
            )
        headers[match[1]] = match[2]
    return headers


class PrometheusOptions(CloudOptions):
    url: str = Field(
        title="URL", description="The part before /api/v1, such as http://prometheus:9090."
    )
    cluster: str = Field(
        "",
        title="Cluster name",
        description="For series with no cluster label; the source's name if empty.",
    )
    token: SecretStr = Field(SecretStr(""), title="Bearer token", description="If it needs one.")
    username: str = Field(
        "", title="User name", description="For basic authentication. Grafana Cloud's instance ID."
    )
    password: SecretStr = Field(
        SecretStr(""), title="Password", description="For basic authentication."
    )
    token_path: Annotated[str, OperatorOnly] = Field(
        "", title="Token path", description="A bearer token on the server, read at every poll."
    )
    tenant: Annotated[str, Advanced] = Field(
        "", title="Tenant", description="Sent as X-Scope-OrgID, for Mimir and Cortex."
    )
    headers: Annotated[SecretStr, Multiline, Advanced] = Field(
        SecretStr(""), title="Extra headers", description="One a line, as Name: value."
    )
    ca_certificate: Annotated[str, Multiline, Advanced] = Field(
        "", title="CA certificate", description="A private certificate authority, as PEM text."
    )
    client_certificate: Annotated[SecretStr, Multiline, Advanced] = Field(
        SecretStr(""),
        title="Client certificate",
        description="For mutual TLS: the certificate and its key, as PEM text.",
    )
    cluster_label: Annotated[str, Advanced] = Field(
        "cluster",
        title="Cluster label",
        description="The label that tells apart several clusters in one server.",
    )
    team_labels: Annotated[str, Advanced] = Field(
        "team,owner",
        max_length=500,
        title="Team labels",
        description="The first of these on the pod, its namespace or the target names the team.",
    )
    environment_labels: Annotated[str, Advanced] = Field(
        "environment,env",
        max_length=500,
        title="Environment labels",
        description="The same for the environment.",
    )
    memory_query: Annotated[str, Advanced] = Field(
        "",
        max_length=MAX_QUERY_LENGTH,
        title="Memory query",
        description="PromQL for each replica's bytes, read in place of the usual metrics.",
    )
    measure: Annotated[Literal["memory", "rss", "working_set", "pss"], Advanced] = Field(
        "memory", title="Measure", description="What the memory query measures."
    )
    limit_query: Annotated[str, Advanced] = Field(
        "",
        max_length=MAX_QUERY_LENGTH,
        title="Limit query",
        description="PromQL for the limits that go with the memory query, in bytes.",
    )
    workload_label: Annotated[str, Advanced] = Field(
        "",
        title="Workload label",
        description="The label that names the workload in your own queries. Guessed if empty.",
    )
    replica_label: Annotated[str, Advanced] = Field(
        "",
        title="Replica label",
        description="The same for the replica; pod or instance if empty.",
    )
    traffic_query: Annotated[str, Advanced] = Field(
        "",
        max_length=MAX_QUERY_LENGTH,
        title="Traffic query",
        description="PromQL for requests a second, by pod or by workload.",
    )
    latency_query: Annotated[str, Advanced] = Field(
        "",
        max_length=MAX_QUERY_LENGTH,
        title="Latency query",
        description="PromQL for response time in seconds, by pod or by workload.",
    )

    @property
    def is_google(self) -> bool:
        """Whether `cluster` is Google's label, which is unique only in a project and location."""
        host = parse_url(self.url).host
        is_managed = self.provider == "google" or host == "monitoring.googleapis.com"
        return is_managed and self.cluster_label == "cluster"

    @model_validator(mode="before")
    @classmethod
    def _take_sign_in_from_url(cls, given: Any) -> Any:
        """The URL is shown and logged, so a password in it moves to where it is kept secret."""
        if isinstance(given, dict) and (match := _SIGN_IN.fullmatch(str(given.get("url")))):
            scheme, username, password, rest = match.groups()
            sign_in = {"username": unquote(username), "password": unquote(password)}
            return {**given, **sign_in, "url": scheme + rest}
        return given

    @field_validator("url")
    @classmethod
    def _base_url(cls, text: str) -> str:
        """People paste the address of the page that they have open."""
        try:
            url = parse_url(text).copy_with(query=None, fragment=None)
        except SourceError as error:
            raise ValueError(str(error)) from None
        prefix = _PAGE.sub("", url.raw_path.decode()).rstrip("/")
        return f"{url.scheme}://{url.netloc.decode()}{prefix}"

    @field_validator("cluster_label", "workload_label", "replica_label")
    @classmethod
    def _check_label(cls, name: str, info: ValidationInfo) -> str:
        if name and not re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_]{0,99}", name):
            raise ValueError("Give one label name, made of letters, digits and underscores.")
        return name or cls.model_fields[str(info.field_name)].default

    @field_validator("headers")
    @classmethod
    def _check_headers(cls, text: SecretStr) -> SecretStr:
        parse_headers(text.get_secret_value())
        return text

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        basic = self.username or self.password
        ways = self.token, self.token_path, basic, self.provider
        if sum(map(bool, ways)) > 1:
            raise ValueError("Give one way to sign in: a token, a password or a cloud's keys.")
        if self.limit_query and not self.memory_query:
            raise ValueError("A limit query needs a memory query.")
        return self
