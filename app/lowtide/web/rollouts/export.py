"""A rollout as a download, from its page or its shared link."""

import msgspec
from django.http import HttpResponse
from django.utils.http import content_disposition_header
from django.utils.text import slugify

from lowtide.exports.rollouts import ExportedRollout, rollout_csv, rollout_markdown
from lowtide.units import InputError

_FORMS = {
    "md": ("text/markdown", rollout_markdown),
    "csv": ("text/csv", rollout_csv),
    "json": ("application/json", lambda rollout: msgspec.json.encode(rollout).decode()),
}


def export(rollout: ExportedRollout, form: str) -> HttpResponse:
    if form not in _FORMS:
        raise InputError("A rollout is exported as md, csv or json.")
    kind, write = _FORMS[form]
    response = HttpResponse(write(rollout), content_type=f"{kind}; charset=utf-8")
    name = slugify(rollout.name.replace(".", "-")) or "rollout"
    response["Content-Disposition"] = content_disposition_header(True, f"{name}.{form}") or ""
    return response
