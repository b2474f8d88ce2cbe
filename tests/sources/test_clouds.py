"""The real libraries sign in to stand-ins, which the proxy puts at the clouds' own names."""

import json
import sys
from types import SimpleNamespace
from urllib.parse import parse_qs

import httpx
import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from pydantic import ValidationError

from lowtide.sources.base import Access, SourceError
from lowtide.sources.clouds.aws import AwsSigner
from lowtide.sources.clouds.options import CloudOptions
from lowtide.sources.prometheus.options import PrometheusOptions
from tests.sources.kubernetes.polling import OPERATOR, TENANT, attempt
from tests.sources.prometheus.reading import collect
from tests.support import clouds as stand_in
from tests.support.clouds import AMP, EKS, GKE, GMP, KEY_ID, ROLE, ROLE_KEY_ID, SECRET, google_key
from tests.support.kubernetes import serving

AWS_KEY = {"aws_access_key_id": KEY_ID, "aws_secret_access_key": SECRET}
GET_TOKEN = ["--region", "eu-west-1", "eks", "get-token", "--cluster-name", "shop"]


@pytest.fixture(autouse=True)
def _no_ambient_identity(monkeypatch):
    """Each would ask a metadata address."""
    for name in (
        "google.auth.default",
        "botocore.session.Session",
        "lowtide.sources.azure.credentials.DefaultAzureCredential",
    ):
        monkeypatch.setattr(name, lambda *_, **__: pytest.fail("the server's identity was used"))


@pytest.fixture
def clouds(proxy, authority):
    running = stand_in.Clouds()
    with serving(running.answer, authority, *stand_in.HOSTS) as port:
        proxy.ports = dict.fromkeys(stand_in.HOSTS, port)
        yield running


def kubeconfig(server, command, *args):
    plugin = {"apiVersion": "v1", "command": f"/not/installed/{command}", "args": args}
    return json.dumps(
        {
            "contexts": [{"name": "main", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": {"server": server}}],
            "users": [{"name": "u", "user": {"exec": plugin}}],
        }
    )


def refusal(url, **options):
    with pytest.raises(SourceError) as failure:
        collect(url, **options)
    assert "hunter2" not in str(failure.value)
    return failure.value


@pytest.mark.parametrize("token_seconds", [3600, 60])
def test_googles_prometheus_gets_a_token_that_is_kept_until_it_nears_its_end(clouds, token_seconds):
    clouds.token_seconds = token_seconds
    collect(GMP, google_key="\ufeff" + google_key())
    assert set(clouds.callers) == {"monitoring.read"}
    assert len(clouds.grants) == (1 if token_seconds == 3600 else len(clouds.callers))


def test_a_revoked_or_damaged_google_key_says_so_and_is_not_quoted(clouds):
    error = refusal(GMP, google_key=google_key("revoked"))
    assert str(error).startswith("Google refused the key (invalid_grant). Check")
    assert not error.retry
    assert "damaged" in str(refusal(GMP, google_key=google_key(private_key="hunter2")))


def test_a_google_keys_token_address_goes_through_the_guard(proxy):
    key = google_key(token_uri=f"http://{proxy.address}/token")
    assert "private address" in str(refusal(GMP, access=Access(), google_key=key))
    assert "must look like" in str(refusal(GMP, google_key=google_key(token_uri="file:///key")))
    assert not proxy.asked


@pytest.mark.parametrize("allows_post", [True, False])
def test_amazons_prometheus_gets_queries_signed_for_the_region_in_its_url(clouds, allows_post):
    clouds.allows_post = allows_post
    collect(f"{AMP}/api/v1/remote_write", **AWS_KEY)
    assert set(clouds.callers) == {KEY_ID}


@pytest.mark.parametrize("path", ["/workspaces/ws-1/api/v1/query", "/a b//é~:", ""])
def test_a_query_is_signed_as_amazons_own_library_signs_it(path):
    query = [("match[]", 'b{é=~"1 + 2/*"}'), ("match[]", "a"), ("match", ""), ("Z", "~")]
    request = httpx.Request("POST", f"https://host.test:8443{path}", params=query, content=b"a=1")
    next(AwsSigner(CloudOptions(**AWS_KEY), "eu-west-1", None).auth_flow(request))
    now = request.headers["X-Amz-Date"]
    theirs = AWSRequest("POST", str(request.url), {"X-Amz-Date": now}, b"a=1")
    theirs.context["timestamp"] = now
    auth = SigV4Auth(Credentials(KEY_ID, SECRET), "aps", "eu-west-1")
    signature = auth.signature(auth.string_to_sign(theirs, auth.canonical_request(theirs)), theirs)
    assert request.headers["Authorization"].endswith(f"Signature={signature}")


def test_without_botocore_a_key_works_and_the_servers_identity_says_what_to_install(
    clouds, monkeypatch
):
    monkeypatch.setitem(sys.modules, "botocore", None)
    collect(AMP, **AWS_KEY)
    assert set(clouds.callers) == {KEY_ID}
    assert "pip install '.[aws]'" in str(refusal(AMP, access=OPERATOR, aws_identity=True))


def test_a_role_is_assumed_once_and_the_servers_aws_settings_play_no_part(clouds, monkeypatch):
    for name in ("PROFILE", "SESSION_TOKEN", "DEFAULT_REGION", "ENDPOINT_URL"):
        monkeypatch.setenv(f"AWS_{name}", "of-the-server")
    collect(AMP, **AWS_KEY, aws_role_arn=ROLE, aws_external_id="acme")
    assert set(clouds.callers) == {ROLE_KEY_ID}
    assert [form["ExternalId"] for form in clouds.grants] == ["acme"]


def test_what_aws_refuses_names_the_fix(clouds):
    wrong = AWS_KEY | {"aws_secret_access_key": "hunter2"}
    assert "Check the secret access key" in str(refusal(AMP, **wrong))
    assert "Check the secret access key" in str(refusal(AMP, **wrong, aws_role_arn=ROLE))
    assert "trust policy" in str(refusal(AMP, **AWS_KEY, aws_role_arn=f"{ROLE}2"))
    assert "does not show an AWS region" in str(refusal("https://gateway.test", **AWS_KEY))


def test_a_google_key_replaces_gkes_plugin(clouds):
    text = kubeconfig(GKE, "gke-gcloud-auth-plugin")
    assert "Give a Google service account key" in str(attempt(kubeconfig=text)[1])
    assert attempt(kubeconfig=text, google_key=google_key())[1] is None
    assert set(clouds.callers) == {"cloud-platform userinfo.email"}


@pytest.mark.parametrize(
    ("options", "caller"),
    [
        ({"url": EKS, "eks_cluster": "shop"}, KEY_ID),
        ({"kubeconfig": kubeconfig(EKS, "aws", *GET_TOKEN)}, KEY_ID),
        ({"kubeconfig": kubeconfig(EKS, "aws", *GET_TOKEN, f"--role-arn={ROLE}")}, ROLE_KEY_ID),
        ({"kubeconfig": kubeconfig(EKS, "aws-iam-authenticator", "token", "-i", "shop")}, KEY_ID),
    ],
)
def test_an_access_key_replaces_the_eks_plugin(clouds, options, caller):
    assert attempt(**options, **AWS_KEY)[1] is None
    assert set(clouds.callers) == {caller}


def test_an_eks_token_needs_the_clusters_name_and_a_real_region(clouds):
    assert "Give the EKS cluster name" in str(attempt(url=EKS, **AWS_KEY)[1])
    assert "the cluster's name" in str(attempt(url=EKS, eks_cluster="other", **AWS_KEY)[1])
    odd = kubeconfig(EKS, "aws", *GET_TOKEN, "--region", "other.test/", "--role", ROLE)
    assert "AWS region" in str(attempt(kubeconfig=odd, **AWS_KEY)[1])


@pytest.mark.parametrize("identity", ["azure_identity", "google_identity", "aws_identity"])
def test_a_tenant_cannot_use_the_servers_identity(proxy, identity):
    assert "server's own files or identity" in str(refusal(AMP, **{identity: True}))
    assert "server's own files or identity" in str(attempt(TENANT, url=EKS, **{identity: True})[1])


def test_the_operator_can(clouds, monkeypatch):
    clouds.grants.append("the server's")
    google = SimpleNamespace(valid=True, token="ya29.0")
    aws = SimpleNamespace(get_credentials=lambda: Credentials(KEY_ID, SECRET))
    monkeypatch.setattr("google.auth.default", lambda scopes: (google, None))
    monkeypatch.setattr("botocore.session.Session", lambda: aws)
    collect(GMP, access=OPERATOR, google_identity=True)
    collect(AMP, access=OPERATOR, aws_identity=True, aws_role_arn=ROLE)
    assert set(clouds.callers) == {"the server's", ROLE_KEY_ID}


@pytest.mark.parametrize(
    ("host", "login", "resource"),
    [
        ("w.usgovvirginia.prometheus.monitor.azure.us", "login.microsoftonline.us", "azure.us"),
        ("w.chinanorth3.prometheus.monitor.azure.cn", "login.chinacloudapi.cn", "azure.cn"),
        ("c.hcp.usgovtexas.cx.aks.containerservice.azure.us", "login.microsoftonline.us", "e3630"),
        ("c.hcp.chinaeast2.cx.prod.service.azk8s.cn", "login.chinacloudapi.cn", "e3630"),
    ],
)
def test_a_sovereign_cloud_is_told_from_the_url(proxy, authority, host, login, resource):
    scopes = []

    def answer(request):
        body = request.rfile.read(int(request.headers.get("Content-Length", 0))).decode()
        if request.headers["Host"] == host:
            return 403 if request.headers["Authorization"] == "Bearer t" else 401, {}
        if request.command == "GET":
            root = f"https://{login}/tenant"
            return 200, {"issuer": root, "authorization_endpoint": root, "token_endpoint": root}
        scopes.extend(parse_qs(body)["scope"])
        return 200, {"access_token": "t", "token_type": "Bearer", "expires_in": 3600}

    options = {"url": f"https://{host}", "tenant_id": "t", "client_id": "c", "client_secret": "s"}
    with serving(answer, authority, host, login) as port:
        proxy.ports = {host: port, login: port}
        error = refusal(**options) if "prometheus" in host else attempt(**options)[1]
    assert "read access" in str(error) or "may not list" in str(error)
    assert [scope.endswith(f"{resource}/.default") for scope in scopes] == [True]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"google_key": '{"type": "external_account", "token_url": "hunter2"}'}, "service_account"),
        ({"google_key": "hunter2"}, "whole JSON file"),
        ({"aws_access_key_id": KEY_ID}, "its ID and its secret"),
        ({"aws_role_arn": ROLE}, "needs an access key"),
        ({**AWS_KEY, "aws_region": "s3"}, "a region"),
        ({**AWS_KEY, "aws_identity": True}, "one way"),
        ({**AWS_KEY, "token": "hunter2"}, "one way"),
    ],
)
def test_options_that_cannot_sign_in_are_refused(options, words):
    with pytest.raises(ValidationError, match=words) as failure:
        PrometheusOptions(url=AMP, **options)
    assert "hunter2" not in str(failure.value)
