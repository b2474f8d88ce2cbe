"""Read-only links: the page that anyone with one sees, and the list from which they are revoked."""

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path, re_path
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from lowtide.accounts.models import Role
from lowtide.changes.models import Share, standing_comparisons
from lowtide.web.changes.report import Report, change_report
from lowtide.web.common.access import PageRequest, go, page

PAGE_SIZE = 50


@never_cache
@require_safe
def shared(request: HttpRequest, token: str) -> HttpResponse:
    share = get_object_or_404(Share.unscoped, token=token)
    comparison = share.comparison
    if comparison is None:
        report = Report(**share.snapshot)
    elif standing_comparisons(share.organization_id).filter(pk=comparison.pk).exists():
        report = change_report(comparison, shared=True)
    else:
        raise Http404
    if "export" in request.GET:
        response = report.export(request.GET["export"])
    else:
        context = {"comparison": comparison, "shared_at": int(share.created_at.timestamp())}
        response = render(request, "changes/shared.html", context | report.context())
    response["X-Robots-Tag"] = "noindex, nofollow"
    response["Referrer-Policy"] = "no-referrer"
    return response


@page(see=Role.EDITOR)
def shares_page(request: PageRequest) -> HttpResponse:
    shares = Share.of(request.organization).order_by("-pk")
    shares = shares.select_related("comparison__annotation", "comparison__workload")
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
