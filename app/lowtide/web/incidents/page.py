"""An incident's page."""

from django.http import HttpResponseBase
from django.urls import path

from lowtide.web.common.access import PageRequest, go, page


@page()
def incident(request: PageRequest, pk: int, at: int) -> HttpResponseBase:
    return go(request, "workload", pk)


urlpatterns = [path("workloads/<int:pk>/incidents/<int:at>/", incident, name="incident")]
