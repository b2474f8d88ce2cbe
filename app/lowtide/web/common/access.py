"""The gate to every page of an organization."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, cast

from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import BadRequest, PermissionDenied
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponseBase, HttpResponseRedirect
from django.shortcuts import redirect
from django.utils.http import url_has_allowed_host_and_scheme

from lowtide.accounts.models import Membership, Organization, Role, User
from lowtide.fleet.models import Workload
from lowtide.units import InputError

FILTERS = ("team", "environment")
Arguments = ParamSpec("Arguments")


class PageRequest(HttpRequest):
    user: User
    organization: Organization
    membership: Membership
    filters: dict[str, str]  # The team and environment chosen in the header.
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
            memberships = request.user.memberships.select_related("organization")
            if not (membership := memberships.filter(organization__slug=org).first()):
                raise Http404
            request.membership, request.organization = membership, membership.organization
            if "%00" in request.get_full_path():
                raise BadRequest("The address holds a NUL character.")
            request.filters = {name: request.GET[name] for name in FILTERS if request.GET.get(name)}
            request.workloads = Workload.of(request.organization).filter(**request.filters)
            needed = [see] if request.method in ("GET", "HEAD") else [see, change]
            if lacking := [role for role in needed if not membership.allows(role)]:
                raise PermissionDenied(f"This needs the {lacking[-1]} role.")
            try:
                return view(request, *args, **kwargs)
            except InputError as error:
                raise BadRequest(str(error)) from error

        return gate

    return decorate


def go(request: PageRequest, name: str, *args: object) -> HttpResponseRedirect:
    """To the page in `next`, if it is one of ours, or else to the one named."""
    wanted = request.POST.get("next") or request.GET.get("next", "")
    if wanted.startswith("/") and url_has_allowed_host_and_scheme(wanted, allowed_hosts=None):
        return HttpResponseRedirect(wanted)
    return redirect(name, request.organization.slug, *args)
