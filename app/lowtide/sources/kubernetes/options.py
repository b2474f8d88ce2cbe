"""The options of a Kubernetes source."""

import re
from typing import Annotated, Self

from pydantic import Field, SecretStr, field_validator, model_validator

from lowtide.sources.base import Advanced, Multiline, OperatorOnly, split_list
from lowtide.sources.clouds.options import CloudOptions


class KubernetesOptions(CloudOptions):
    url: str = Field("", title="API server URL", description="As kubectl cluster-info shows it.")
    token: SecretStr = Field(
        SecretStr(""), title="Token", description="The token of a service account that may read."
    )
    ca_certificate: Annotated[str, Multiline] = Field(
        "", title="CA certificate", description="The cluster's certificate authority, as PEM text."
    )
    kubeconfig: Annotated[SecretStr, Multiline] = Field(
        SecretStr(""),
        title="Kubeconfig",
        description="In place of a URL: the output of kubectl config view --minify --flatten.",
    )
    kubeconfig_path: Annotated[str, OperatorOnly] = Field(
        "", title="Kubeconfig path", description="A kubeconfig on the server, read at every poll."
    )
    in_cluster: Annotated[bool, OperatorOnly] = Field(
        False, title="In cluster", description="Read the cluster that Lowtide's own pod runs in."
    )
    context: Annotated[str, Advanced] = Field(
        "", title="Context", description="The kubeconfig's context, if not its current one."
    )
    eks_cluster: Annotated[str, Advanced] = Field(
        "",
        pattern=r"^[A-Za-z0-9_-]{0,100}$",
        title="EKS cluster name",
        description="As AWS knows it. Not needed with a kubeconfig that runs aws eks get-token.",
    )
    cluster: str = Field(
        "",
        title="Cluster name",
        description="The source's name if empty.",
    )
    namespaces: Annotated[str, Advanced] = Field(
        "",
        title="Namespaces",
        description="Ask only for these, separated by commas, if the role covers no more.",
    )
    team_labels: Annotated[str, Advanced] = Field(
        "team, owner",
        title="Team labels",
        description="The first of these on the pod, or else on its namespace, names the team.",
    )
    environment_labels: Annotated[str, Advanced] = Field(
        "environment, env",
        title="Environment labels",
        description="The same for the environment.",
    )
    rss: Annotated[bool, Advanced] = Field(
        False,
        title="Read RSS from kubelets",
        description="Tells leaks from page cache. Needs nodes/stats and a route to each node.",
    )
    kubelet_port: Annotated[int, Advanced] = Field(
        10250, ge=1, le=65535, title="Kubelet port", description="The kubelets' HTTPS port."
    )
    kubelet_insecure_tls: Annotated[bool, Advanced] = Field(
        False,
        title="Accept any kubelet certificate",
        description="For self-signed kubelets. Whoever can pose as a node then gets the token.",
    )

    @field_validator("namespaces")
    @classmethod
    def _check_namespaces(cls, text: str) -> str:
        for name in split_list(text):
            if not re.fullmatch(r"[a-z0-9-]{1,63}", name):
                raise ValueError(f"{name!r} is not a namespace: use a-z, 0-9 and hyphens.")
        return text

    @model_validator(mode="after")
    def _check_one_way_in(self) -> Self:
        ways = self.url, self.kubeconfig, self.kubeconfig_path, self.in_cluster
        if sum(map(bool, ways)) != 1:
            raise ValueError(
                "Give either a URL or a kubeconfig. On the command line, --kubeconfig-path or "
                "--in-cluster can take their place."
            )
        if self.token and self.provider:
            raise ValueError("Give either a token or a cloud's keys, not both.")
        return self
