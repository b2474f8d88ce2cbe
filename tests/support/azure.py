"""A stand-in for Azure on loopback: Entra, Resource Manager, Azure Monitor and Log Analytics.

    with Azure() as azure:
        azure_apps.add_rollout(azure, end=int(time.time()))
        AzureOptions(**azure.options())  # Needs Access(private_addresses=True).

It holds callers to the documented limits, and its replies are shaped like captured ones.
"""

import json
import re
import ssl
import threading
import time
from collections import Counter
from functools import lru_cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import trustme

from lowtide.units import DAY, HOUR, MINUTE, iso, parse_time
from tests.support.azure_apps import App

TENANT = "11111111-1111-1111-1111-111111111111"
CLIENT = "22222222-2222-2222-2222-222222222222"
WORKSPACE = "44444444-4444-4444-4444-444444444444"
SECRET = "stand-in-client-secret"
PAGE_SIZE = 100
READ_BUCKET, READS_PER_SECOND = 250, 25  # Resource Manager's, for each subscription.
PER_REPLICA = ("WorkingSetBytes", "UsageNanoCores", "RestartCount")
OF_JOBS = ("UsageBytes", "UsageNanoCores", "RestartCount", "Executions")
JAVA_DIMENSIONS = {  # Besides the revision, the pod and the container.
    **dict.fromkeys(("JvmMemoryUsed", "JvmMemoryCommitted", "JvmMemoryLimit"), "poolName poolType"),
    "JvmBufferMemoryUsage": "poolName",
    "JvmThreadCount": "daemon threadState",
}
PADDED_WITH_ZEROS = ("RestartCount", "Requests", "Executions")

stamp = lru_cache(maxsize=4096)(iso)


class HttpError(Exception):
    def __init__(self, status, code, headers=None, inner=None):
        error = {"code": code, "message": "Refused by the stand-in.", "innererror": inner}
        self.reply = status, {"error": error}, headers or {}


class Azure:
    def __init__(self):
        self.apps = []
        self.logs = {"ContainerAppSystemLogs_CL": []}  # By table: (time, replica, text).
        self.origins = {}  # How the logs name each replica's environment.
        self.environments = {}  # Properties, by ID.
        self.batch_allowed = True
        self.partial_logs = False
        self.failed_metrics = {}  # Error codes, by metric.
        self.token_seconds = HOUR
        self.next_link_origin = None
        self.faults = {}  # By route: replies to give first, as (status, body, headers).
        self.calls = Counter()  # By route, and "throttled".
        self.log_queries = []
        self._tokens = {}
        self._buckets = {}
        self._lock = threading.Lock()

    def __enter__(self):
        authority = trustme.CA()
        self.ca_certificate = authority.cert_pem.bytes().decode()
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(context)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self._server.azure = self
        self.url = f"https://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def options(self, **changes):
        urls = ("authority_url", "management_url", "metrics_url", "logs_url")
        return {
            "tenant_id": TENANT,
            "client_id": CLIENT,
            "client_secret": SECRET,
            "workspaces": WORKSPACE,
            "ca_certificate": self.ca_certificate,
            **dict.fromkeys(urls, self.url),
            **changes,
        }

    def add(self, name, **more):
        self.apps.append(App(name, **more))
        return self.apps[-1]

    def add_environment(self, name, generated_name, workspace=WORKSPACE):
        group = f"/subscriptions/{TENANT}/resourceGroups/Platform"
        id = f"{group}/providers/Microsoft.App/managedEnvironments/{name}"
        self.environments[id.lower()] = {
            "defaultDomain": f"{generated_name}.eastus.azurecontainerapps.io",
            "appLogsConfiguration": {"logAnalyticsConfiguration": {"customerId": workspace}},
        }
        return id

    def log_end(self, at, replica, code="137", reason="ProcessExited", table=None):
        """Azure logs an end with an exit code twice."""
        rows = self.logs.setdefault(table or "ContainerAppSystemLogs_CL", [])
        text = f"Container 'web' was terminated with exit code '{code}'"
        rows.append((at, replica.name, f"{text} and reason '{reason}'"))
        if code:
            rows.append((at + 6, replica.name, text))

    def answer(self, method, target, authorization, body):
        url = urlsplit(target)
        path, query = unquote(url.path).lower(), dict(parse_qsl(url.query))
        for verb, pattern, route in _ROUTES:
            if method == verb and (match := re.fullmatch(pattern, path)):
                with self._lock:
                    self.calls[route] += 1
                    if self.faults.get(route):
                        return self.faults[route].pop(0)
                    if route not in ("openid", "token"):
                        self._check_token(authorization)
                    if route in ("apps", "jobs", "revisions", "executions", "metrics"):
                        self._spend_read(path.split("/")[2])
                return 200, getattr(self, f"_{route}")(*match.groups(), query=query, body=body), {}
        raise HttpError(404, "NotFound")

    def _check_token(self, authorization):
        scope, expires = self._tokens.get(authorization.removeprefix("Bearer "), ("", 0))
        if scope != f"{self.url}/.default" or expires < time.time():
            raise HttpError(401, "InvalidAuthenticationToken")

    def _spend_read(self, subscription):
        now = time.monotonic()
        left, then = self._buckets.get(subscription, (READ_BUCKET, now))
        left = min(READ_BUCKET, left + (now - then) * READS_PER_SECOND)
        if left < 1:
            self.calls["throttled"] += 1
            raise HttpError(429, "SubscriptionRequestsThrottled", {"Retry-After": "1"})
        self._buckets[subscription] = left - 1, now

    def _openid(self, tenant, **_):
        base = f"{self.url}/{tenant}"
        return {
            "issuer": f"{base}/v2.0",
            "authorization_endpoint": f"{base}/oauth2/v2.0/authorize",
            "token_endpoint": f"{base}/oauth2/v2.0/token",
        }

    def _token(self, tenant, body, **_):
        form = dict(parse_qsl(body.decode()))
        if (tenant, form["client_id"], form["client_secret"]) != (TENANT, CLIENT, SECRET):
            error = HttpError(401, "")
            text = f"AADSTS7000215: Invalid client secret {form['client_secret']}."
            error.reply = 401, {"error": "invalid_client", "error_description": text}, {}
            raise error
        token = f"token-{len(self._tokens)}-{time.monotonic_ns()}"
        self._tokens[token] = form["scope"], time.time() + self.token_seconds
        return {"token_type": "Bearer", "expires_in": self.token_seconds, "access_token": token}

    def _subscriptions(self, query, **_):
        ids = sorted({app.subscription for app in self.apps})
        found = [{"subscriptionId": id, "state": "Enabled"} for id in ids]
        return self._page("/subscriptions", found, query)

    def _apps(self, path, subscription, group, query, are_jobs=False, **_):
        apps = [app for app in self.apps if app.subscription == subscription]
        if not apps:
            raise HttpError(403, "AuthorizationFailed")
        apps = [app for app in apps if group in (None, app.group.lower())]
        if not apps:
            raise HttpError(404, "ResourceGroupNotFound")
        apps = [app for app in apps if bool(app.trigger) == are_jobs]
        return self._page(path, apps, query, _app_json)

    def _jobs(self, *place, query, **_):
        return self._apps(*place, query, are_jobs=True)

    def _environment(self, id, **_):
        if id not in self.environments:
            raise HttpError(403, "AuthorizationFailed")
        return {"id": id, "properties": self.environments[id]}

    def _executions(self, id, query, **_):
        job = self._find(id)
        templates = {name: {"containers": containers} for name, _, containers in job.revisions}
        found = [
            {
                "name": one.name,
                "properties": {
                    "startTime": iso(min(one.memory or one.failed)),
                    "template": templates[one.revision],
                },
            }
            for one in job.replicas[::-1][: job.kept_executions]
        ]
        return self._page(f"{id}/executions", found, query)

    def _revisions(self, id, query, **_):
        found = [
            {"name": name, "properties": {"createdTime": iso(at), "template": {"containers": of}}}
            for name, at, of in self._find(id).revisions
        ]
        return self._page(f"{id}/revisions", found, query)

    def _page(self, path, items, query, render=lambda item: item):
        if "api-version" not in query:
            raise HttpError(400, "MissingApiVersionParameter")
        first = int(query.get("$skiptoken", 0))
        page = {"value": [render(item) for item in items[first : first + PAGE_SIZE]]}
        if first + PAGE_SIZE < len(items):
            rest = f"api-version={query['api-version']}&%24skiptoken={first + PAGE_SIZE}"
            page["nextLink"] = f"{self.next_link_origin or self.url}{path}?{rest}"
        return page

    def _find(self, id):
        name = id.rpartition("/")[2]
        for app in self.apps:
            if app.name == name and app.id.lower() == id.lower():
                return app
        raise HttpError(404, "ResourceNotFound")

    def _batch(self, subscription, query, body):
        if not self.batch_allowed:
            raise HttpError(401, "InvalidAuthorization")
        apps = [self._find(id) for id in json.loads(body)["resourceids"]]
        places = {(app.subscription, app.location) for app in apps}
        if len(apps) > 50 or places != {(subscription, apps[0].location)}:
            raise HttpError(400, "BadRequest")
        window = query["starttime"], query["endtime"]
        return {
            "values": [
                {"resourceid": app.id, **self._measure(app, window, query.get("filter"), query)}
                for app in apps
            ]
        }

    def _metrics(self, id, query, **_):
        window = query["timespan"].split("/")
        found = self._measure(self._find(id), window, query.get("$filter"), query)
        return {"timespan": query["timespan"], **found}

    def _measure(self, app, window, filter, query):
        start, stop = (parse_time(edge) // MINUTE * MINUTE for edge in window)
        names = query["metricnames"].split(",")
        if f"/{query['metricnamespace']}/".lower() not in app.id.lower():
            raise HttpError(400, "BadRequest")
        too_old = start < time.time() - 93 * DAY
        if too_old or start >= stop or (filter and "ResponseTime" in names):
            raise HttpError(400, "BadRequest")
        minutes, aggregations = range(start, stop, MINUTE), query["aggregation"].lower().split(",")
        step = {"PT1M": MINUTE, "PT5M": 5 * MINUTE}[query["interval"]]
        metrics = []
        for name in names:
            code = self.failed_metrics.get(name, "Success")
            found = _series(app, name, minutes, filter) if code == "Success" else []
            timeseries = [
                {
                    "metadatavalues": [
                        {"name": {"value": key, "localizedValue": key}, "value": value}
                        for key, value in dimensions.items()
                    ],
                    "data": [
                        _point(name, at, values.get(at), aggregations)
                        if step == MINUTE
                        else _summed_up(values, at, step, aggregations)
                        for at in range(start - start % step, stop, step)
                    ],
                }
                for dimensions, values in found[: int(query.get("top", 10))]
            ]
            id = f"{app.id}/providers/Microsoft.Insights/metrics/{name}"
            metrics.append(
                {"id": id, "name": {"value": name}, "timeseries": timeseries, "errorCode": code}
            )
        return {"interval": query["interval"], "value": metrics}

    def _logs(self, workspace, body, **_):
        """Understands a table, `where` with `contains`, and `project`."""
        if workspace != WORKSPACE:
            raise HttpError(403, "InsufficientAccessError")
        request = json.loads(body)
        self.log_queries.append(request["query"])
        table, *filters, projection = (step.strip() for step in request["query"].split("|"))
        suffix = "_s" if table.endswith("_CL") else ""
        columns = ["TimeGenerated", f"ReplicaName{suffix}", f"Log{suffix}"]
        columns.append("EnvironmentName_s" if suffix else "_ResourceId")
        if table not in self.logs or projection != f"project {', '.join(columns)}":
            inner = {"code": "SemanticError", "innererror": {"code": "SEM0100"}}
            raise HttpError(400, "BadArgumentError", inner=inner)
        start, stop = map(parse_time, request["timespan"].split("/"))
        rows = [[iso(at), *rest] for at, *rest in self.logs[table] if start <= at < stop]
        for step in filters:
            tests = re.findall(rf'Log{suffix} (!?)contains "([^"]*)"', step)
            rows = [row for row in rows if any((text in row[2]) != bool(no) for no, text in tests)]
        rows = [[*row, self.origins.get(row[1], "")] for row in rows]
        kinds = zip(columns, ("datetime", "string", "string", "string"), strict=True)
        described = [{"name": name, "type": kind} for name, kind in kinds]
        reply = {"tables": [{"name": "PrimaryResult", "columns": described, "rows": rows}]}
        if self.partial_logs:
            reply["error"] = {"code": "PartialError", "message": "There were some errors."}
        return reply


_APP = r"(/subscriptions/[^/]+/resourcegroups/[^/]+/providers/microsoft.app/[a-z]+/[^/]+)"
_APPS = (
    r"(/subscriptions/([^/]+)(?:/resourcegroups/([^/]+))?/providers/microsoft.app/containerapps)"
)
_ROUTES = (
    ("GET", r"/([^/]+)/v2.0/.well-known/openid-configuration", "openid"),
    ("POST", r"/([^/]+)/oauth2/v2.0/token", "token"),
    ("GET", r"/subscriptions", "subscriptions"),
    ("GET", _APPS, "apps"),
    ("GET", _APPS.replace("containerapps", "jobs"), "jobs"),
    ("GET", _APP.replace("[a-z]+", "managedenvironments"), "environment"),
    ("GET", rf"{_APP}/revisions", "revisions"),
    ("GET", rf"{_APP}/executions", "executions"),
    ("GET", rf"{_APP}/providers/microsoft.insights/metrics", "metrics"),
    ("POST", r"/subscriptions/([^/]+)/metrics:getbatch", "batch"),
    ("POST", r"/v1/workspaces/([^/]+)/query", "logs"),
)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            authorization = self.headers.get("Authorization", "")
            reply = self.server.azure.answer(self.command, self.path, authorization, body)
        except HttpError as error:
            reply = error.reply
        status, content, headers = reply
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        headers = {"Content-Type": "application/json", "Content-Length": len(data), **headers}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass


def _app_json(app):
    latest, changed, containers = app.revisions[-1]
    created, modified = (f"{iso(at)[:-1]}.1234567" for at in (app.revisions[0][1], changed))
    return {
        "id": app.id,
        "name": app.name,
        "location": app.location,
        "tags": app.tags,
        "systemData": {"createdAt": created, "lastModifiedAt": modified},
        "properties": {
            "provisioningState": "Succeeded",
            "environmentId": app.environment_id,
            "workloadProfileName": app.workload_profile,
            "latestRevisionName": None if app.trigger else latest,
            "configuration": {
                "triggerType": app.trigger,
                "ingress": {"external": True} if app.requests else None,
                "runtime": {"java": {"enableMetrics": True}} if app.java_metrics else None,
            },
            "template": {"containers": containers, "scale": {"rules": app.scale_rules or None}},
        },
    }


def _series(app, name, minutes, filter):
    """Each series' dimensions, and its values by minute."""
    if app.trigger:
        return _job_series(app, name, minutes, re.findall(r"(\w+) eq '\*'", filter))
    if name == "Requests":
        return [({}, app.requests)]
    if name == "ResponseTime":
        return [({}, {at: 42.5 for at in minutes if app.requests.get(at)})]
    if name in JAVA_DIMENSIONS:
        return _java_series(app, name, re.findall(r"(\w+) eq '\*'", filter))
    if name not in PER_REPLICA or "podName eq '*'" not in (filter or ""):
        raise HttpError(400, "BadRequest")
    found = []
    for replica in app.replicas:
        alive = [at for at in minutes if at in replica.memory]
        if alive or any(at in replica.restarts for at in minutes):
            values = (replica.memory, dict.fromkeys(alive, replica.nanocores), replica.restarts)
            dimensions = {"revisionname": replica.revision, "podname": replica.name}
            found.append((dimensions, values[PER_REPLICA.index(name)]))
    return found


def _job_series(job, name, minutes, split):
    if name not in OF_JOBS or not set(split) <= {"state", "jobName", "executionName"}:
        raise HttpError(400, "BadRequest")
    found = []
    for one in job.replicas:
        cpu, running = (dict.fromkeys(one.memory, value) for value in (one.nanocores, 1))
        states = {"Running": (one.memory, cpu, one.restarts, running)[OF_JOBS.index(name)]}
        if name == "Executions":
            states["Failed"] = one.failed
        for state, values in states.items():
            dimensions = {"executionName": one.name, "state": state}
            if any(at in values for at in minutes):
                found.append(({key.lower(): dimensions[key] for key in split}, values))
    return found


def _java_series(app, name, split):
    if not set(split) <= {"revisionName", "podName", "container", *JAVA_DIMENSIONS[name].split()}:
        raise HttpError(400, "BadRequest")
    return [
        ({key.lower(): {"podName": replica.name, **dimensions}[key] for key in split}, values)
        for replica in app.replicas
        for metric, dimensions, values in replica.java
        if metric == name
    ]


def _summed_up(values, at, step, aggregations):
    found = [values[minute] for minute in range(at, at + step, MINUTE) if minute in values]
    if not found:
        return {"timeStamp": stamp(at)}
    sums = {"minimum": min(found), "average": sum(found) / len(found), "maximum": max(found)}
    return {"timeStamp": stamp(at), **{kind: float(sums[kind]) for kind in aggregations}}


def _point(name, at, value, aggregations):
    if value is None and name not in PADDED_WITH_ZEROS:
        return {"timeStamp": stamp(at)}
    mean, peak = value if isinstance(value, tuple) else (value or 0, value or 0)
    values = {kind: float(peak if kind == "maximum" else mean) for kind in aggregations}
    return {"timeStamp": stamp(at), **values}
