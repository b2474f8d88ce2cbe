"""Container Apps environments: where each sends its logs, and how those logs name it."""

import re
from typing import NamedTuple

from lowtide.sources.azure.apps import APPS_API
from lowtide.sources.azure.clients import Clients, RefusedError, reading
from lowtide.sources.azure.options import GUID

_ID = re.compile(
    r"/subscriptions/[\w-]+/resourcegroups/[\w.()-]+"
    r"/providers/microsoft\.app/managedenvironments/[\w-]+"
)
_GENERATED_NAME = re.compile(r"[a-z]+-[0-9a-f]{8}")  # Such as calmriver-1a2b3c4d.


class Environment(NamedTuple):
    id: str = ""  # In lower case.
    generated_name: str = ""  # The first label of its default domain.
    workspace: str = ""  # Empty if it keeps no logs, or sends them through diagnostic settings.

    def may_have_logged(self, origin: str) -> bool:
        """False only if a log row's resource ID or generated name is another environment's."""
        if self.id and _ID.fullmatch(origin):
            return origin == self.id
        if self.generated_name and _GENERATED_NAME.fullmatch(origin):
            return origin in (self.generated_name, self.id.rpartition("/")[2])
        return True


def read_environment(clients: Clients, id: str) -> Environment:
    if not _ID.fullmatch(id):
        return Environment()
    try:
        with reading(f"the environment {id.rpartition('/')[2]}"):
            properties = clients.get(id, {"api-version": APPS_API})["properties"]
            logs = properties.get("appLogsConfiguration") or {}
            workspace = (logs.get("logAnalyticsConfiguration") or {}).get("customerId") or ""
            workspace = workspace.lower() if GUID.fullmatch(workspace.lower()) else ""
            name = (properties.get("defaultDomain") or "").lower().partition(".")[0]
            return Environment(id, name, workspace)
    except RefusedError as error:
        if error.retry:
            raise
        return Environment(id)  # The role may cover the apps but not their environment.
