"""Help. Its addresses mirror the files of docs/, so their relative links work as written."""

from django.http import Http404, HttpResponse
from django.shortcuts import render
from django.urls import path

from lowtide.units import HOUR
from lowtide.web.common.access import PageRequest, page
from lowtide.web.help.manual import FOLDER, article, file_names


@page()
def help_page(request: PageRequest, name: str = "README.md") -> HttpResponse:
    if name not in file_names():
        raise Http404
    if name.endswith(".png"):
        headers = {"Content-Type": "image/png", "Cache-Control": f"private, max-age={HOUR}"}
        return HttpResponse((FOLDER / name).read_bytes(), headers=headers)
    context = {"article": article(name), "is_contents": name == "README.md"}
    return render(request, "help/article.html", context)


urlpatterns = [
    path("help/", help_page, name="help"),
    path("help/<path:name>", help_page, name="help"),
]
