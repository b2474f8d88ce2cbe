from django.urls import include, path

from lowtide.web.account import entry, invitation
from lowtide.web.changes import sharing
from lowtide.web.health import probes
from lowtide.web.middleware import outages
from lowtide.web.reports import unsubscribe
from lowtide.web.settings import organization

PAGES = [
    "fleet.page",
    "fleet.search",
    "common.suggestions",
    "fleet.charts.page",
    "workload.page",
    "findings.page",
    "incidents.page",
    "snapshots.page",
    "snapshots.remedies",
    "annotations.editing",
    "annotations.importing",
    "changes.page",
    "changes.comparison",
    "changes.variants",
    "changes.sharing",
    "rollouts.page",
    "reclaim.page",
    "reclaim.advice",
    "reports.emails",
    "alerts.page",
    "sources.page",
    "sources.upload",
    "sources.deletion",
    "settings.thresholds",
    "settings.tokens",
    "settings.members",
    "settings.organization",
    "help.page",
]

urlpatterns = [
    *entry.urlpatterns,
    *invitation.urlpatterns,
    *organization.open_urlpatterns,
    *probes.urlpatterns,
    *unsubscribe.urlpatterns,
    *sharing.open_urlpatterns,
    path("accounts/", include("lowtide.web.account.sign_in")),
    path("", include("lowtide.api.urls")),
    *(path("o/<slug:org>/", include(f"lowtide.web.{name}")) for name in PAGES),
]

handler400 = entry.bad_request
handler500 = outages.server_error
