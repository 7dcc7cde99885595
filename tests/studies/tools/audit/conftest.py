import json

import pytest

from safegap_studies.cli import main


@pytest.fixture
def audit(tmp_path, capsys):
    """Run the command on a data frame, and return what it prints."""

    def audit(table, *flags, name="pool.csv"):
        table.to_csv(tmp_path / name, index=False)
        main(["audit", str(tmp_path / name), *map(str, flags)])
        printed = capsys.readouterr().out
        return json.loads(printed) if "--json" in flags else printed

    return audit
