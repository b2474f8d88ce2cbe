import pytest

from lowtide.incidents.links import check_template, fill, image_values, time_values
from lowtide.types import Release
from lowtide.units import InputError


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("javascript:alert(1)", "starts with https://"),
        ("{pod}://example.com", "starts with https://"),
        ("//example.com", "starts with https://"),
        ("https://[example", "starts with https://"),
        ("https://example.com/{podname}", "{podname} is not a placeholder"),
        ("https://example.com/{ pod }", "is not a placeholder"),
        ("https://me:secret@example.com", "password"),
        ("https://example.com/\na", "one line"),
    ],
)
def test_a_bad_template_is_refused_with_the_reason(url, message):
    with pytest.raises(InputError, match=message):
        check_template(url)


def test_values_are_escaped_and_other_braces_are_left_alone():
    url = check_template('https://example.com/explore?q={pod="{pod}"}&from=%7Bstart_ms%7D')
    assert fill(url, {"pod": "a&b/#c", **time_values(start=12)}) == (
        "https://example.com/explore?q=%7Bpod=%22a%26b%2F%23c%22%7D&from=12000"
    )


def test_a_link_with_an_unknown_value_is_left_out():
    assert fill("https://example.com/{node}", {"node": None}) is None


def test_tags_are_of_the_pods_own_release_and_the_image_before_it():
    images = [
        "r:5000/api:main-4f2a9c1",
        "r:5000/api:v2@sha256:0a",
        "r:5000/api:v2@sha256:0a",
        "api",
    ]
    releases = [
        Release(key, at, image) for at, (key, image) in enumerate(zip("abcd", images, strict=True))
    ]
    values = image_values(releases, "c", at=9)
    assert (values["old_tag"], values["old_commit"]) == ("main-4f2a9c1", "4f2a9c1")
    assert (values["new_tag"], values["new_commit"]) == ("v2", None)
    assert not any(image_values(releases, "unknown", at=9).values())
