"""Read-only links: the page that anyone with one sees, and the list from which they are revoked."""

from django.contrib import messages
from django.core.exceptions import BadRequest
from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path, re_path
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from lowtide.accounts.models import Role
from lowtide.changes.models import Rollout, Share, standing_comparisons
from lowtide.changes.progress import progress
from lowtide.reports.rollouts import describe
from lowtide.units import InputError
from lowtide.web.changes.report import ChangeReport, change_report
from lowtide.web.common.access import PageRequest, go, page
from lowtide.web.rollouts.export import export

PAGE_SIZE = 50


@never_cache
@require_safe
def shared(request: HttpRequest, token: str) -> HttpResponse:
    share = get_object_or_404(Share.unscoped, token=token)
    try:
        response = _rollout(request, share.rollout) if share.rollout else _report(request, share)
    except InputError as error:
        raise BadRequest(str(error)) from error
    response["X-Robots-Tag"] = "noindex, nofollow"
    response["Referrer-Policy"] = "no-referrer"
    return response


def _rollout(request: HttpRequest, rollout: Rollout) -> HttpResponse:
    (whole,) = progress([rollout])
    (described,) = describe([whole])
    if "export" in request.GET:
        return export(described, request.GET["export"])
    shown = Paginator(whole.largest_first, PAGE_SIZE).get_page(request.GET.get("page"))
    rows = [(one, whole.worth_of(one), None) for one in shown]
    context = {"rollout": rollout, "progress": whole, "described": described}
    return render(request, "rollouts/shared.html", context | {"page": shown, "rows": rows})


def _report(request: HttpRequest, share: Share) -> HttpResponse:
    comparison = share.comparison
    if comparison is None:
        report = ChangeReport(**share.snapshot)
    elif standing_comparisons(share.organization_id).filter(pk=comparison.pk).exists():
        report = change_report(comparison, shared=True)
    else:
        raise Http404
    if "export" in request.GET:
        return report.export(request.GET["export"])
    context = {"comparison": comparison, "shared_at": int(share.created_at.timestamp())}
    return render(request, "changes/shared.html", context | report.context())


@page(see=Role.EDITOR)
def shares_page(request: PageRequest) -> HttpResponse:
    shares = Share.of(request.organization).order_by("-pk")
    shares = shares.select_related("comparison__annotation", "comparison__workload", "rollout")
    shown = Paginator(shares, PAGE_SIZE).get_page(request.GET.get("page"))
    return render(request, "changes/shares.html", {"page": shown})


@page()
@require_POST
def revoke(request: PageRequest, pk: int) -> HttpResponse:
    get_object_or_404(Share.of(request.organization), pk=pk).delete()
    messages.success(request, "The link no longer works.")
    return go(request, "shares")


open_urlpatterns = [re_path(r"^shared/(?P<token>[\w-]{1,64})$", shared, name="shared")]
urlpatterns = [
    path("changes/shared/", shares_page, name="shares"),
    path("changes/shared/<int:pk>/revoke", revoke, name="share-revoke"),
]
