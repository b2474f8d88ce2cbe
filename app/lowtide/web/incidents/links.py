"""The settings page for the links on an incident's page."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path
from django.views.decorators.http import require_POST

from lowtide.incidents.links import PLACEHOLDERS, save_link
from lowtide.incidents.models import LinkTemplate
from lowtide.units import InputError
from lowtide.web.common.access import PageRequest, go, page
from lowtide.web.common.suggestions import label_field


class LinkForm(forms.Form):
    label = forms.CharField(max_length=50, help_text="Such as Logs, Profile or Commits.")
    url = forms.CharField(
        label="URL template", widget=forms.Textarea({"rows": 3, "spellcheck": "false"})
    )

    def __init__(self, data: Any, link: LinkTemplate) -> None:
        super().__init__(data, initial={"label": link.label, "url": link.url, "team": link.team})
        self.fields["team"] = label_field(
            link.organization,
            "team",
            link.team,
            help_text="A team's link takes the place of the one for all with the same label.",
        )


@page()
def links(request: PageRequest, pk: int | None = None) -> HttpResponse:
    stored = LinkTemplate.of(request.organization)
    link = (
        get_object_or_404(stored, pk=pk) if pk else LinkTemplate(organization=request.organization)
    )
    link.refuse_if_managed()
    form = LinkForm(request.POST if request.method == "POST" else None, link)
    if form.is_valid():
        try:
            save_link(link, **form.cleaned_data)
        except InputError as error:
            form.add_error(None, str(error))
        else:
            messages.success(request, f"Saved {link.label}.")
            return go(request, "links")
    context = {
        "form": form,
        "editing": pk,
        "links": stored.order_by("team", "label"),
        "placeholders": [
            ([f"{{{one}}}" for one in names], text) for names, text in PLACEHOLDERS.items()
        ],
    }
    return render(request, "incidents/links.html", context)


@page()
@require_POST
def delete(request: PageRequest, pk: int) -> HttpResponse:
    link = get_object_or_404(LinkTemplate.of(request.organization), pk=pk)
    link.refuse_if_managed()
    link.delete()
    messages.success(request, f"Deleted {link.label}.")
    return go(request, "links")


urlpatterns = [
    path("settings/links/", links, name="links"),
    path("settings/links/<int:pk>/", links, name="link"),
    path("settings/links/<int:pk>/delete", delete, name="link-delete"),
]
