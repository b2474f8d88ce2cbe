"""On Google's service, a cluster's name is unique only within its project and location.

So Lowtide names it as gcloud names its kubectl context: gke_PROJECT_LOCATION_CLUSTER.
"""

import re

LABELS = ("project_id", "location", "cluster")
_FULL_NAME = re.compile(r"gke_([^_]+)_([^_]+)_(.+)")


def with_full_name(labels: dict[str, str]) -> dict[str, str]:
    parts = [labels.get(label, "") for label in LABELS]
    return labels | {"cluster": "_".join(["gke", *parts])} if all(parts) else labels


def labels_of(name: str) -> dict[str, str]:
    """The labels that a full name was made from; empty for any other name."""
    match = _FULL_NAME.fullmatch(name)
    return dict(zip(LABELS, match.groups(), strict=True)) if match else {}
