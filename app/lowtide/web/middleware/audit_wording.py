"""What the audit log calls a change, by its route."""

from django.http import HttpRequest

# `{}` stands for the name of the row that was saved or deleted, where there is one.
PAGES = {
    "advice-decide": "Decided on advice",
    "annotation": "Edited the annotation {}",
    "annotation-delete": "Deleted the annotation {}",
    "annotation-import": "Imported annotations",
    "annotation-new": "Added the annotation {}",
    "annotation-relabel": "Relabelled annotations",
    "channel": "Edited the alert channel {}",
    "channel-delete": "Deleted the alert channel {}",
    "channel-new": "Added the alert channel {}",
    "channel-test": "Tested an alert channel",
    "compare-deploy": "Asked for a comparison",
    "comparison": "Changed a comparison",
    "comparison-share": "Shared a comparison by link",
    "diagnose": "Added a snapshot",
    "finding-annotate": "Made an annotation of a finding",
    "finding-entry": "Edited a note on a finding",
    "finding-entry-delete": "Removed an entry from a finding's thread",
    "finding-respond": "Responded to a finding",
    "import-delete": "Deleted the import {}",
    "link": "Edited the link {}",
    "link-delete": "Deleted the link {}",
    "links": "Added the link {}",
    "mark-move": "Moved the annotation {} to a rollout",
    "reclaim-settings": "Changed the policy and prices",
    "remedy-applied": "Marked a remedy as applied",
    "rollout": "Edited the rollout {}",
    "rollout-delete": "Deleted the rollout {}",
    "rollout-dismiss": "Dismissed or restored the rollout {}",
    "rollout-new": "Planned the rollout {}",
    "rollout-share": "Shared a rollout by link",
    "rollout-split": "Split a rollout",
    "share-revoke": "Revoked a shared link",
    "snapshot-delete": "Deleted a snapshot",
    "source-delete": "Deleted the source {}",
    "source-edit": "Edited the source {}",
    "source-new": "Added the source {}",
    "source-pause": "Paused, resumed or polled the source {}",
    "source-read-again": "Had the source {} read again",
    "subscription": "Edited the weekly email {}",
    "subscription-delete": "Deleted the weekly email {}",
    "subscription-new": "Added the weekly email {}",
    "subscription-send": "Sent a weekly email",
    "thresholds": "Changed the thresholds",
    "token-keep": "Kept the API token {}",
    "token-revoke": "Revoked the API token {}",
    "tokens": "Made the API token {}",
    "variants": "Shared variants by link",
    "workload-settings": "Changed the settings of the workload {}",
}
API = {
    "POST annotations": PAGES["annotation-new"],
    "POST annotations/graphite": PAGES["annotation-new"],
    "PATCH annotations/<id>": PAGES["annotation"],
    "PUT annotations/<id>": PAGES["annotation"],
    "DELETE annotations/<id>": PAGES["annotation-delete"],
    "POST canaries/check": "",  # These three change nothing.
    "POST canaries/flagger/confirm-promotion": "",
    "POST canaries/flagger/rollback": "",
    "POST comparisons": "",  # A query, though its result may be stored.
    "POST findings/<id>/respond": PAGES["finding-respond"],
    "POST findings/<id>/thread": "Commented on a finding",
    "PATCH findings/<id>/thread/<entry_id>": PAGES["finding-entry"],
    "DELETE findings/<id>/thread/<entry_id>": PAGES["finding-entry-delete"],
    "DELETE imports/<id>": PAGES["import-delete"],
    "POST relay/batches": "Relayed samples",
    "POST relay/check-in": "",  # Several times a minute, and says only how a poll went.
    "POST samples": "Pushed samples",
    "POST webhooks/alertmanager": "Reported alerts from Alertmanager",
    "POST webhooks/azure-monitor": "Reported an alert from Azure Monitor",
}


def wording(request: HttpRequest, subject: str) -> str:
    """Return the audit text, or "" for a read-only route. Unlisted routes are logged by name."""
    assert request.resolver_match
    if request.resolver_match.namespace == "api":
        route = request.resolver_match.route.removeprefix("api/v1/").removeprefix("grafana/api/")
        name, phrases = f"{request.method} {route}", API
    else:
        name, phrases = request.resolver_match.url_name or "", PAGES
    return phrases.get(name, f"{name} {{}}").format(f"“{subject}”" if subject else "").strip()
