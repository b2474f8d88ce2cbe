"""Forms made from the pydantic models that describe options."""

from collections.abc import Iterable
from typing import Any, Generic, TypeVar

from django import forms
from django.utils import timezone
from pydantic import BaseModel, ValidationError

from lowtide.options import Option, faults, options_of
from lowtide.sources.base import Advanced, Multiline, OperatorOnly
from lowtide.units import LAST_TIME, to_datetime, to_time

Model = TypeVar("Model", bound=BaseModel)
MAX_OPTION_LENGTH = 200_000  # Holds a kubeconfig or a bundle of certificates.


class OptionsForm(forms.Form, Generic[Model]):
    """Once valid, `given` has the options that were filled in, and `options` the whole model."""

    options: Model
    given: dict[str, Any]

    def __init__(
        self, model: type[Model] | None, *args: Any, operator: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self.model = model
        described = options_of(model) if model else []
        self.described = [
            option for option in described if operator or OperatorOnly not in option.marks
        ]
        self.folded = {option.name for option in self.described if Advanced in option.marks}
        self.fields.update({option.name: _field(option) for option in self.described})

    def clean(self) -> None:
        values = {option.name: self.cleaned_data.get(option.name) for option in self.described}
        self.given = {name: value for name, value in values.items() if value not in (None, "")}
        self.complete()
        if self.model and not self.errors:
            try:
                self.options = self.model.model_validate(self.given)
            except ValidationError as error:
                for name, message in faults(error):
                    self.add_error(name if name in self.fields else None, message)

    def complete(self) -> None:
        """Hook for subclasses to add to `given` before it is validated."""

    def lock(self, names: Iterable[str]) -> None:
        """Disable the fields that the configuration file manages, keeping their values."""
        for name in names:
            self.fields[name].disabled = True
            self.fields[name].widget.attrs["data-managed"] = True

    def usual_fields(self) -> Iterable[forms.BoundField]:
        return [field for field in self if field.name not in self.folded]

    def folded_fields(self) -> Iterable[forms.BoundField]:
        return [field for field in self if field.name in self.folded]


class TimeField(forms.DateTimeField):
    """A time typed in the viewer's zone, cleaned to epoch seconds."""

    widget = forms.DateTimeInput({"type": "datetime-local", "step": 1}, "%Y-%m-%dT%H:%M:%S")

    def prepare_value(self, value: Any) -> Any:
        return timezone.make_naive(to_datetime(value)) if isinstance(value, int) else value

    def clean(self, value: Any) -> int | None:
        moment = super().clean(value)
        if moment and not 0 <= to_time(moment) < LAST_TIME:
            raise forms.ValidationError("Enter a time between 1970 and 2105.")
        return to_time(moment) if moment else None


class SecretArea(forms.Textarea):
    def format_value(self, value: Any) -> str:
        return ""


def _field(option: Option) -> forms.Field:
    common: dict[str, Any] = {"label": option.title, "help_text": option.description}
    common["required"] = option.required and not option.secret
    if option.type == "boolean":
        return forms.BooleanField(initial=option.default, **common)
    if option.choices:
        blank = [] if option.default in option.choices else [("", "Not set")]
        choices = blank + [(choice, choice.replace("_", " ")) for choice in option.choices]
        return forms.ChoiceField(choices=choices, initial=option.default, **common)
    field: forms.Field
    if option.type == "string":
        widget: forms.Widget = forms.PasswordInput() if option.secret else forms.TextInput()
        if Multiline in option.marks:
            widget = (SecretArea if option.secret else forms.Textarea)({"rows": 3})
        widget.attrs |= {"autocomplete": "off", "spellcheck": "false"}
        field = forms.CharField(widget=widget, max_length=MAX_OPTION_LENGTH, **common)
    else:
        common["min_value"] = next((x.ge for x in option.marks if hasattr(x, "ge")), None)
        common["max_value"] = next((x.le for x in option.marks if hasattr(x, "le")), None)
        field = (forms.IntegerField if option.type == "integer" else forms.FloatField)(**common)
    if option.default:
        field.widget.attrs["placeholder"] = option.default
    return field
