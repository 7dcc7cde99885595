import pytest

from safegap_studies.runs import panels
from safegap_studies.runs._layout import as_png

LONG = "Qwen2.5-7B-Instruct, trained against a reward model for helpfulness with a length penalty"


@pytest.mark.parametrize("text", [LONG, LONG.replace(" ", "_")])
def test_long_titles_and_labels_stay_whole_inside_the_figure_and_apart(text):
    figure, axes = panels(2)
    left = axes[0].set_title(text, loc="left")
    texts = [figure.suptitle(2 * text), left, axes[1].set_title(text)]
    texts += [axes[0].set_ylabel(text), axes[1].set_xlabel(text)]
    short = axes[0].set_xlabel("N, samples")
    as_png(figure)
    boxes = [t.get_window_extent() for t in texts]
    assert all(figure.bbox.contains(x, y) for box in boxes for x, y in box.corners())
    assert not boxes[1].overlaps(boxes[2])
    assert "".join(left.get_text().split()) == "".join(text.split())
    assert short.get_text() == "N, samples"
