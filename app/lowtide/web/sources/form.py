"""The form for a polled source of any kind."""

import re
from contextlib import suppress
from typing import Any

from cryptography.fernet import InvalidToken
from django import forms

from lowtide.fleet.models import Source
from lowtide.ingest import rules
from lowtide.ingest.kinds import MAX_HISTORY_DAYS, collector_class
from lowtide.sources.base import SourceOptions
from lowtide.units import DAY
from lowtide.web.common.forms import OptionsForm

# With the URLs, these options decide where a source's credentials are sent, or what they access.
STEERING = (
    "aws_region",
    "aws_role_arn",
    "ca_certificate",
    "cloud",
    "context",
    "eks_cluster",
    "kubeconfig",
    "kubelet_insecure_tls",
    "kubelet_port",
)


def _rules_field(label: str, help_text: str) -> forms.CharField:
    widget = forms.Textarea({"rows": 2})
    return forms.CharField(
        label=label, help_text=help_text, required=False, max_length=10_000, widget=widget
    )


class RulesForm(forms.Form):
    include = _rules_field("Include only", rules.HELP)
    exclude = _rules_field("Exclude", "Patterns as above. These win.")


class SourceForm(OptionsForm[SourceOptions]):
    name = forms.CharField(max_length=100, help_text="Such as prod. It cannot be changed later.")

    def __init__(self, source: Source, data: Any = None, *, operator: bool = False) -> None:
        """With `operator`, the form accepts every option and ignores the stored ones."""
        collector = collector_class(source.kind)
        self.source, self.stored, self.operator = source, {}, operator
        with suppress(InvalidToken):
            self.stored = {} if operator else source.options
        # An operator's source may use the server's identity, so the browser cannot redirect it.
        model = None if source.operator and not operator else collector.options_class
        super().__init__(model, data, operator=operator)
        self.secrets = {option.name for option in self.described if option.secret}
        self.initial = {key: value for key, value in self.stored.items() if key not in self.secrets}
        self.initial |= {"name": source.name, "include": source.include, "exclude": source.exclude}
        self.fields["name"].disabled = bool(source.pk)  # It may be the scope of its workloads.
        for name in self.secrets & self.stored.keys():
            self.fields[name].widget.attrs["placeholder"] = "Stored. Leave empty to keep it."
            self.fields["forget"] = forms.BooleanField(
                label="Forget the stored credentials", required=False
            )
        if collector.history_seconds and (operator or not source.pk):
            self.fields["history_days"] = forms.IntegerField(
                label="History to fill in (days)",
                initial=collector.history_seconds // DAY,
                min_value=0,
                max_value=MAX_HISTORY_DAYS,
                required=False,
            )
        self.fields.update(RulesForm().fields)
        self.folded |= {"include", "exclude"}

    def clean_name(self) -> str:
        name: str = self.cleaned_data["name"]
        namesakes = Source.of(self.source.organization_id).filter(name=name, deleted=False)
        if self.operator:  # As on the command line, two kinds may be named after one cluster.
            namesakes = namesakes.filter(kind=self.source.kind)
        if not self.source.pk and namesakes.exists():  # A push may take its name later.
            raise forms.ValidationError("Another source has this name.")
        return name

    def complete(self) -> None:
        for name, value in self.given.items():
            if name.endswith("url") and not self.operator and re.match(r"[^/]*//[^/]*@", value):
                self.add_error(name, "This is shown again, so give the password in its own field.")
            if name.endswith("url") and re.search(r"(?i)[?&][\w-]*(key|token|secret)=", value):
                self.add_error(name, "Its query is not sent. Give the key as a token or a header.")
        if self.cleaned_data.get("forget"):
            return
        kept = (self.secrets & self.stored.keys()) - self.given.keys()
        after = self.stored.keys() - kept | self.given.keys()
        steering = [name for name in after if name.endswith("url") or name in STEERING]
        defaults = {option.name: option.default or "" for option in self.described}
        old, new = (
            [options.get(name) or defaults.get(name) for name in steering]
            for options in (self.stored, self.given)
        )
        if old != new:
            # Otherwise anyone who may edit a source could send its credentials to themselves.
            for name in kept:
                self.add_error(
                    name, "An address, certificate or role changed, so enter this again."
                )
        self.given |= {name: self.stored[name] for name in kept}

    def filled_source(self) -> Source:
        for name in ("name", "include", "exclude"):
            setattr(self.source, name, self.cleaned_data[name])
        if self.model:
            self.source.options = self.given
        return self.source
