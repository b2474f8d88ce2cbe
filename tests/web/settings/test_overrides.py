import re

from django.urls import reverse

from lowtide.findings.thresholds import override_thresholds, thresholds_for
from tests.support.overrides import annotated
from tests.support.stored import flat, write


def test_both_pages_show_what_is_overridden_and_what_is_wrong(organization, viewer):
    said = {"team": "<b>web</b>", "cap-percent": "80%", "cap-minuets": "5"}
    workload = write(organization, annotated(flat(hours=1), workload=said))
    for name in ("workload", "workload-settings"):
        page = viewer.get(reverse(name, args=["acme", workload.pk])).text
        assert "<td>80</td><td>Annotation lowtide.io/cap-percent on the Deployment</td>" in page
        assert "Did you mean lowtide.io/cap-minutes?" in page
        assert "<b>web</b>" not in page


def test_an_overridden_threshold_cannot_be_edited_and_the_pages_value_returns(organization, editor):
    workload = write(organization, annotated(flat(hours=1), pod={"cap-percent": "80"}))
    override_thresholds(organization, workload, {"cap_percent": 95})
    address = reverse("workload-settings", args=["acme", workload.pk])
    field = re.search(r'<input[^>]*name="cap_percent"[^>]*>', editor.get(address).text)[0]
    assert ("disabled" in field, 'placeholder="80"' in field, "95" in field) == (True, True, False)

    refused = editor.post(address, {"cap_percent": 70, "step_hours": 2})
    assert "Change the annotation lowtide.io/cap-percent on the pods instead" in refused.text
    assert thresholds_for(organization, workload).step_hours == 6
    assert editor.post(address, {"step_hours": 3}).status_code == 302
    found = thresholds_for(organization, write(organization, annotated(flat(hours=1), pod={})))
    assert (found.cap_percent, found.step_hours) == (95, 3)
