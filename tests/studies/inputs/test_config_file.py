import dataclasses

import pytest

from safegap_studies.errors import InputError
from safegap_studies.runs import with_file


@dataclasses.dataclass(frozen=True)
class Config:
    tasks_per_group: int = 1
    slacks: tuple[float, ...] = (0.0,)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_as_windows_saves_it(tmp_path, encoding):
    text = "# " + "[" * 99 + "\r\nTasks-Per-Group = 3\r\nslacks = [1, 0.5]\r\n"
    (tmp_path / "c.toml").write_bytes(text.encode(encoding))
    assert with_file(Config(), tmp_path / "c.toml") == Config(3, (1.0, 0.5))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("slacks = 0,5", "not valid TOML.*line 1"),
        ("tasks_per_group = 1\ntasks-per-group = 2", "sets tasks_per_group twice"),
        ("slacks = " + "[" * 5000 + "]" * 5000, "64 levels"),
        ("a." * 70 + "b = 1", "64 levels"),
        ('"a".' * 70 + "b = 1", "64 levels"),
    ],
    ids=range(5),
)
def test_a_wrong_config(tmp_path, text, message):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(InputError, match=rf"c\.toml.*{message}"):
        with_file(Config(), tmp_path / "c.toml")
