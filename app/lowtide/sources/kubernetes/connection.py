"""From options to an address and credentials, made anew for each poll since tokens rotate."""

import json
import os
import ssl
import subprocess
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

import httpx

from lowtide.sources.base import Access, SourceError
from lowtide.sources.clouds.sign_in import cluster_token
from lowtide.sources.guard import parse_url
from lowtide.sources.http import guarded_client, tls_context
from lowtide.sources.kubernetes.kubeconfig import FLATTEN, Cluster, Plugin, User, read_kubeconfig
from lowtide.sources.kubernetes.options import KubernetesOptions

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
PLUGIN_SECONDS = 30  # A plugin that takes longer is waiting for a person to sign in.
_IN_PLACE_OF = {
    "gke-gcloud-auth-plugin": "a Google service account key",
    "aws": "an AWS access key",
    "aws-iam-authenticator": "an AWS access key",
    "kubelogin": "an Entra service principal",
}


@dataclass(frozen=True)
class Credentials:
    token: str = field(default="", repr=False)
    certificate_and_key: str = field(default="", repr=False)


@dataclass(frozen=True)
class Connection:
    cluster: Cluster
    ca_certificate: str
    credentials: Credentials
    access: Access
    in_cluster: bool  # The API server and the nodes are then next door, and need no proxy.

    def client(self, *, insecure: bool, max_seconds: float) -> httpx.Client:
        context = tls_context(self.ca_certificate, self.credentials.certificate_and_key)
        if insecure:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        # Many cluster authorities lack extensions that Python 3.13 began to demand.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        token = self.credentials.token
        headers = {"Authorization": f"Bearer {token}".encode()} if token else {}
        return guarded_client(
            self.access,
            ssl_context=context,
            max_seconds=max_seconds,
            direct=self.in_cluster,
            headers=headers,
        )


@dataclass(frozen=True)
class _Server:
    """The only way to the server's own files and programs, which a tenant may not use."""

    access: Access
    folder: Path = Path()  # A kubeconfig's paths are relative to it.

    def require_operator(self, what: str, fix: str) -> None:
        if not self.access.operator:
            raise SourceError(f"A source added in the browser cannot {what}. {fix}", retry=False)

    def read(self, name: str) -> str:
        if not name:
            return ""
        self.require_operator("read the server's files", FLATTEN)
        path = self.folder / name
        try:
            return path.read_text(errors="replace")
        except OSError as error:
            raise SourceError(f"Cannot read {path}: {error.strerror}.", retry=False) from None

    def run(self, plugin: Plugin) -> Credentials:
        keys = _IN_PLACE_OF.get(PureWindowsPath(plugin.command).stem)
        fix = f"Give {keys} under More options, or a token." if keys else "Give a token."
        self.require_operator("run an exec plugin", fix)
        request = {"apiVersion": plugin.api_version, "kind": "ExecCredential"}
        environment = {
            **os.environ,
            **{variable.name: variable.value for variable in plugin.env},
            "KUBERNETES_EXEC_INFO": json.dumps({**request, "spec": {"interactive": False}}),
        }
        command = self.folder / plugin.command if "/" in plugin.command else plugin.command
        try:
            output = subprocess.check_output(
                [command, *plugin.args],
                env=environment,
                stdin=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=self.access.seconds(PLUGIN_SECONDS),
            )
            status = json.loads(output)["status"]
            pair = status.get("clientCertificateData", ""), status.get("clientKeyData", "")
            return Credentials(status.get("token", ""), "\n".join(pair).strip())
        except (OSError, subprocess.SubprocessError, ValueError, LookupError, TypeError):
            raise SourceError(
                f"The plugin {plugin.command} gave no credential. Check that it is installed on "
                "the server, and works there without a prompt.",
                retry=True,
            ) from None


def connect(options: KubernetesOptions, access: Access) -> Connection:
    server = _Server(access)
    if options.in_cluster:
        server.require_operator("use the server's own identity", "Give a URL and a token.")
        cluster, user = _in_cluster()
    elif options.url:
        cluster, user = Cluster(server=options.url), User.model_construct()
    else:
        text = options.kubeconfig.get_secret_value() or server.read(options.kubeconfig_path)
        cluster, user = read_kubeconfig(text, options.context)
        server = _Server(access, Path(options.kubeconfig_path).parent.absolute())
    host = parse_url(cluster.server).host
    if cluster.proxy_url:
        message = "Remove proxy-url from the kubeconfig. Lowtide uses only its own HTTPS_PROXY."
        raise SourceError(message, retry=False)
    ca_certificate = (
        options.ca_certificate
        or cluster.certificate_authority_data
        or server.read(cluster.certificate_authority)
    )
    credentials = _credentials(options, host, user, server)
    return Connection(cluster, ca_certificate, credentials, access, options.in_cluster)


def _in_cluster() -> tuple[Cluster, User]:
    host = os.environ.get("KUBERNETES_SERVICE_HOST")
    if not host:
        message = "Lowtide is not running in a pod. Give a URL or a kubeconfig instead."
        raise SourceError(message, retry=False)
    port = int(os.environ.get("KUBERNETES_SERVICE_PORT", 443))
    url = str(httpx.URL(scheme="https", host=host, port=port))
    return (
        Cluster(server=url, certificate_authority=str(SERVICE_ACCOUNT / "ca.crt")),
        User.model_construct(token_file=str(SERVICE_ACCOUNT / "token")),
    )


def _credentials(options: KubernetesOptions, host: str, user: User, server: _Server) -> Credentials:
    """A token or a cloud's keys in the options replace the kubeconfig's user."""
    if options.token:
        return Credentials(options.token.get_secret_value().strip())
    if options.provider:
        return Credentials(_cloud_token(options, host, user, server.access))
    if user.auth_provider:
        message = "Lowtide has no auth-provider plugins. Give a token or a cloud's keys."
        raise SourceError(message, retry=False)
    if user.exec:
        return server.run(user.exec)
    certificate = user.client_certificate_data or server.read(user.client_certificate)
    key = user.client_key_data or server.read(user.client_key)
    token = server.read(user.token_file) or user.token
    return Credentials(token.strip(), f"{certificate}\n{key}".strip())


def _cloud_token(options: KubernetesOptions, host: str, user: User, access: Access) -> str:
    """Get a cloud token. Empty options default to the kubeconfig plugin's arguments."""
    said = user.exec.value_of if user.exec else lambda *_: ""
    from_plugin = {
        "aws_region": options.aws_region or said("--region", "AWS_REGION", "AWS_DEFAULT_REGION"),
        "aws_role_arn": options.aws_role_arn or said("--role-arn", "--role", "-r"),
    }
    eks_cluster = options.eks_cluster or said("--cluster-name", "--cluster-id", "-i")
    return cluster_token(options.model_copy(update=from_plugin), access, host, eks_cluster)
