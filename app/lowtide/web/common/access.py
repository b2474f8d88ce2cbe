"""Access control for every page of an organization."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, cast
from urllib.parse import SplitResult, parse_qsl, urlencode, urlsplit

from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import BadRequest, PermissionDenied
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponseBase, HttpResponseRedirect
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme

from lowtide.accounts.models import Membership, Organization, Role, User
from lowtide.fleet.labels import as_stored
from lowtide.fleet.models import Workload
from lowtide.units import InputError

FILTERS = ("team", "environment")
Arguments = ParamSpec("Arguments")


class PageRequest(HttpRequest):
    user: User
    organization: Organization
    membership: Membership
    memberships: list[Membership]  # In every organization, for the menu.
    filters: dict[str, str]  # The team and environment chosen in the header.
    labels: dict[str, str]  # The filters as database values, where "no label" is "".
    workloads: QuerySet[Workload]  # The organization's, within those filters.


View = Callable[Concatenate[PageRequest, Arguments], HttpResponseBase]


def page(
    see: Role = Role.VIEWER, change: Role = Role.EDITOR
) -> Callable[[View[Arguments]], Callable[..., HttpResponseBase]]:
    """Admit members with role `see`; to anything but GET, only those who also have `change`.

    Others get 404, so that they do not learn which organizations exist.
    """

    def decorate(view: View[Arguments]) -> Callable[..., HttpResponseBase]:
        @wraps(view)
        def gate(plain: HttpRequest, org: str, *args: Any, **kwargs: Any) -> HttpResponseBase:
            if not plain.user.is_authenticated:
                return redirect_to_login(plain.get_full_path())
            request = cast(PageRequest, plain)
            request.memberships = memberships_of(request.user)
            own = (one for one in request.memberships if one.organization.slug == org)
            if not (membership := next(own, None)):
                raise Http404
            request.membership, request.organization = membership, membership.organization
            if "%00" in request.get_full_path():
                raise BadRequest("The address holds a NUL character.")
            request.filters = {name: request.GET[name] for name in FILTERS if request.GET.get(name)}
            request.labels = as_stored(request.filters)
            request.workloads = Workload.of(request.organization).filter(**request.labels)
            needed = [see] if request.method in ("GET", "HEAD") else [see, change]
            if lacking := [role for role in needed if not membership.allows(role)]:
                raise PermissionDenied(f"This needs the {lacking[-1]} role.")
            try:
                response = view(request, *args, **kwargs)
            except InputError as error:
                raise BadRequest(str(error)) from error
            if isinstance(response, HttpResponseRedirect):
                response["Location"] = _with_filters(request, response.url)
            return response

        return gate

    return decorate


def memberships_of(user: User) -> list[Membership]:
    return list(user.memberships.select_related("organization").order_by("organization__name"))


def go(request: PageRequest, name: str, *args: object) -> HttpResponseRedirect:
    """Redirect to `next` or the named page, keeping its query if the form was sent from it."""
    path, origin = reverse(name, args=[request.organization.slug, *args]), _origin(request)
    if origin.path == path and origin.query:
        path += f"?{origin.query}"
    return HttpResponseRedirect(next_page(request) or path)


def url_pattern(request: PageRequest, name: str, ids: int) -> str:
    """Return a URL template with {} for its last `ids` numbers, since `reverse` is slow in bulk."""
    unlikely = 2**62
    url = reverse(name, args=[request.organization.slug, *[unlikely] * ids], query=request.filters)
    return url.replace(f"/{unlikely}/", "/{}/", ids)


def next_page(request: PageRequest) -> str | None:
    """The address in `next`, if it is one of ours."""
    wanted = request.POST.get("next") or request.GET.get("next", "")
    is_ours = wanted.startswith("/") and url_has_allowed_host_and_scheme(wanted, allowed_hosts=None)
    return wanted if is_ours else None


def _with_filters(request: PageRequest, url: str) -> str:
    """Add the team and environment filters to a redirect within the organization that has none."""
    home, target = reverse("fleet", args=[request.organization.slug]), urlsplit(url)
    origin = _origin(request)
    filters = request.filters or (_filters_in(origin) if origin.path.startswith(home) else {})
    if not (filters and url.startswith(home)) or _filters_in(target) or url == next_page(request):
        return url
    query = "&".join(filter(None, (target.query, urlencode(filters))))
    return target._replace(query=query).geturl()


def _origin(request: PageRequest) -> SplitResult:
    """The page that sent a form. Only the browser knows it, since scripts change the address."""
    referrer = request.headers.get("Referer", "") if request.method == "POST" else ""
    is_ours = url_has_allowed_host_and_scheme(referrer, allowed_hosts=request.get_host())
    return urlsplit(referrer if is_ours else "")


def _filters_in(url: SplitResult) -> dict[str, str]:
    return {name: value for name, value in parse_qsl(url.query) if name in FILTERS}
