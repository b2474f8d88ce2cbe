import re

import pytest

from lowtide.changes.workload_names import WorkloadNames
from lowtide.fleet.models import Workload
from lowtide.types import WorkloadKey
from lowtide.units import InputError

API = ("prod", "shop", "Deployment", "api", "api")


def made(organization, *keys):
    rows = Workload.of(organization)
    return [rows.create(organization=organization, **WorkloadKey(*x)._asdict()).pk for x in keys]


@pytest.mark.parametrize(
    ("other", "choices"),
    [
        (("", "", "", "api", ""), ["prod/shop/api", "-/-/api/-"]),
        (("", "shop", "Deployment", "api", "api"), ["prod/shop/api", "-/shop/api/api"]),
        (("prod", "ads", "Deployment", "api", "server"), ["prod/shop/api", "prod/ads/api/server"]),
        (
            ("prod", "shop", "CronJob", "api", "api"),
            ["prod/shop/Deployment:api/api", "prod/shop/CronJob:api/api"],
        ),
        (("prod", "shop", "Deployment", "API", "API"), None),
    ],
)
def test_a_name_of_two_workloads_is_refused_with_a_name_for_each(api, organization, other, choices):
    ids = made(organization, API, other)
    choices = choices or list(map(str, ids))
    said = api.send("annotations", {"workloads": ["api"]}, 422)
    assert re.findall(r"(\S+) \(id", said) == choices
    assert api.items("annotations") == []
    for pk, name in zip(ids, choices, strict=True):
        assert api.send("annotations", {"workloads": [name]}, 201)["workloads"] == [pk]
        assert WorkloadNames(organization).find(name) == pk
    with pytest.raises(InputError, match="fits several"):
        WorkloadNames(organization).find("api")


def test_a_name_means_the_apps_own_container_and_not_its_sidecar(organization):
    eks = ("arn:aws:eks:eu:1:cluster/prod", "shop", "Deployment", "web", "web")
    app, sidecar, web = made(organization, API, (*API[:-1], "envoy"), eks)
    names = WorkloadNames(organization)
    assert [names.find(one) for one in ("api", "Shop / api/envoy")] == [app, sidecar]
    assert names.path(web) == "arn:aws:eks:eu:1:cluster/prod/shop/web"
