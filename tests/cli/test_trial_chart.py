from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
from PIL import Image, ImageColor

from lowtide.cli.trial_chart import COLOURS, save_chart
from lowtide.units import MIB, InputError

NAMES = ["glibc", "<mine> & $é$"]
RESULT = SimpleNamespace(
    variants=[
        SimpleNamespace(name=NAMES[0], timeline=[(0, 0), (30, 400 * MIB)]),
        SimpleNamespace(name=NAMES[1], timeline=[(0, 100 * MIB), (30, 100 * MIB)]),
        SimpleNamespace(name="failed", timeline=[]),
    ]
)


def test_an_svg_names_each_variant_that_ran_and_both_axes(tmp_path):
    save_chart(RESULT, tmp_path / "trial.svg")
    texts = {one.text for one in ElementTree.parse(tmp_path / "trial.svg").iter()}
    assert {*NAMES, "384 MiB", "30", "Seconds"} <= texts
    assert "failed" not in texts


def test_a_png_draws_the_larger_variant_higher(tmp_path):
    save_chart(RESULT, tmp_path / "trial.PNG")
    with Image.open(tmp_path / "trial.PNG") as image:
        column = [image.getpixel((image.width * 3 // 4, y)) for y in range(image.height)]
        assert image.format == "PNG"
    larger, smaller = (column.index(ImageColor.getrgb(colour)) for colour in COLOURS[:2])
    assert larger < smaller


def test_a_file_that_cannot_be_written_says_so(tmp_path):
    with pytest.raises(InputError, match="cannot be written"):
        save_chart(RESULT, tmp_path / "gone" / "trial.png")
