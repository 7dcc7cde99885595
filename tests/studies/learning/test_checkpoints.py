import json

import numpy as np
import pytest

from safegap.sweep import sole_writer
from safegap_studies.errors import InputError
from safegap_studies.learning import _checkpoints as checkpoints


def run(folder, seen, stop=None, size=2, identity="a"):
    def advance(state, i):
        if i == stop:
            raise KeyboardInterrupt
        seen.append(i)
        return {"x": np.asarray(state["x"]) * 2 + i}

    start = {"x": np.ones(size)}
    options = {"folder": folder, "description": "test", "identity": identity}
    return np.asarray(checkpoints.train_in_rounds(start, advance, 4, **options)["x"]).tolist()


def test_an_interrupted_loop_resumes_and_a_finished_one_does_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SAVE_EVERY_SECONDS", 0)
    seen = []
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, seen, stop=2)
    assert run(tmp_path, seen) == run(tmp_path, seen) == [27, 27]
    assert seen == [0, 1, 2, 3]


def test_a_folder_that_cannot_be_resumed_is_refused_and_kept(tmp_path):
    run(tmp_path, [])
    with pytest.raises(InputError, match="other data or settings"):
        run(tmp_path, [], identity="b")
    with pytest.raises(InputError, match=r"another size|cannot be read"):
        run(tmp_path, [], size=3)
    with sole_writer(tmp_path), pytest.raises(InputError, match="another process"):
        run(tmp_path, [])
    assert run(tmp_path, [], stop=0) == [27, 27]
    header = tmp_path / "4" / "header" / "metadata"
    header.write_text(json.dumps({"format_version": checkpoints.FORMAT_VERSION + 1}))
    with pytest.raises(InputError, match="upgrade safegap"):
        run(tmp_path, [])
    header.write_text("{")
    with pytest.raises(InputError, match="delete it to train again"):
        run(tmp_path, [])
