"""The study's entry point, which can be imported without the extra `quadcopter`."""

import pandas as pd

from safegap_studies.extras import require_extra
from safegap_studies.papers.quadcopter.claims import claims
from safegap_studies.papers.quadcopter.config import Config
from safegap_studies.runs import Page, Run, Study


def measure(config: Config, run: Run) -> pd.DataFrame:
    require_extra("quadcopter")
    from safegap_studies.papers.quadcopter import steps

    return steps.measure(config, run)


def describe(config: Config, results: pd.DataFrame) -> Page:
    from safegap_studies.papers.quadcopter import page

    return page.describe(config, results)


STUDY = Study(measure, claims, describe)
