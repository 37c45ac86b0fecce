"""Tables that have a column for each rater, such as `rater_anna` or `rater_2_arousal`."""

import re
from collections import Counter

import pandas as pd

from affectflow.corpora.label_columns import find_non_numeric
from affectflow.corpora.schema import are_ratings

RATER_COLUMN = re.compile(r"rater[_ ](?!(id|name|count|agreement)$)(?P<rater>.+)", re.IGNORECASE)
TARGET = r"(?P<target>[^\W\d_]{2,})"
TARGET_COLUMNS = (
    re.compile(rf"rater[_ ](?P<rater>.+)[_ ]{TARGET}", re.IGNORECASE),
    re.compile(rf"rater[_ ]{TARGET}[_ ](?P<rater>\d+)", re.IGNORECASE),
)


def parse_rater_columns(table: pd.DataFrame) -> dict[str, tuple[str, str]]:
    """Return the target and the rater of each numeric column like `rater_2_arousal`.

    A target needs two raters, since `rater_anna_smith` is only a name.
    """
    columns = {}
    for name in table:
        match = next(filter(None, (form.fullmatch(name) for form in TARGET_COLUMNS)), None)
        if match and (find_non_numeric(table[name]).empty or are_ratings(table[name], False)):
            columns[name] = match["target"].lower(), match["rater"]
    raters = Counter(target for target, _ in columns.values())
    return {name: pair for name, pair in columns.items() if raters[pair[0]] > 1}
