"""The form fields that subscriptions and alert channels share: recipients and filters."""

import re
from email.utils import getaddresses
from typing import Any

from django import forms
from django.core.validators import validate_email
from django.utils.encoding import punycode

from lowtide.accounts.models import Owned
from lowtide.web.common.access import FILTERS
from lowtide.web.common.suggestions import label_field

MAX_ADDRESS_LENGTH = 254  # SMTP's limit.


class AddressesField(forms.CharField):
    """Also takes a mail program's list: `Ops <ops@example.com>; sre@example.com`."""

    def __init__(self, most: int, *, required: bool, note: str = "") -> None:
        super().__init__(
            label="Recipients",
            required=required,
            max_length=most * MAX_ADDRESS_LENGTH,
            widget=forms.Textarea({"rows": 4, "spellcheck": "false"}),
            help_text=f"One address a line, or separated by commas. They need no account. {note}",
        )
        self.most = most

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list) else value

    def clean(self, value: Any) -> list[str]:
        addresses = []
        for entry in re.findall(r'(?:"[^"\n]*"|[^;,\n])+', super().clean(value)):
            found = [one for _, one in getaddresses([entry])] if "<" in entry else entry.split()
            addresses += [_plain_address(one.lower(), entry.strip()) for one in found]
        self.validate(addresses)
        if len(set(addresses)) > self.most:
            raise forms.ValidationError(f"Use a mailing list for over {self.most} people.")
        return list(dict.fromkeys(addresses))


def filter_fields(row: Owned) -> dict[str, forms.Field]:
    """A choice among the teams and the environments in use, or the one that `row` has."""
    return {name: label_field(row.organization, name, getattr(row, name)) for name in FILTERS}


def _plain_address(address: str, typed: str) -> str:
    try:
        validate_email(address)
        local, _, domain = address.rpartition("@")
        plain = f"{local}@{punycode(domain)}"
        if len(plain) <= MAX_ADDRESS_LENGTH and plain.isascii() and '"' not in plain:
            return plain
    except (forms.ValidationError, UnicodeError):
        pass
    raise forms.ValidationError(f"“{typed[:100]}” is not an email address.")
