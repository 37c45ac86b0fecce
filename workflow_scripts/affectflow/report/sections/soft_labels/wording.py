"""The phrases and plot styles that the soft-label sections share."""

from typing import NamedTuple

from affectflow.config.experiments import UNBORROWED
from affectflow.core.formatting import COLOURS
from affectflow.experiments.soft_labels.runs import SUBSETS
from affectflow.experiments.soft_labels.settings import MEAN_ONLY_CONTROL

type Row = dict[str, str | None]

CITATION = "Kim and Kim (2018)"
SUBSET_TITLES = ["Unanimous", "Majority", "No majority", "Unanimous or majority", "All"]
SUBSET_NAMES = dict(zip(SUBSETS, SUBSET_TITLES, strict=True))


class MethodStyle(NamedTuple):
    phrase: str
    colour: str
    marker: str

    @property
    def label(self) -> str:
        """The phrase as a legend entry or a table cell."""
        return self.phrase.removeprefix("the ").capitalize()


STYLES = {
    "prior": MethodStyle("the training speakers' average", COLOURS[7], "x"),
    "elm_onehot": MethodStyle("the simple network trained on majorities", COLOURS[5], "v"),
    "elm_plurality": MethodStyle("the simple network trained on winning classes", COLOURS[2], "^"),
    "elm_soft": MethodStyle("the simple network trained on every vote", COLOURS[0], "s"),
    UNBORROWED: MethodStyle("the recommended model without borrowing", COLOURS[4], "D"),
    MEAN_ONLY_CONTROL: MethodStyle(
        "the recommended model trained on mean ratings", COLOURS[0], "s"
    ),
    "auto": MethodStyle("the recommended model", COLOURS[1], "o"),
}


class LossWording(NamedTuple):
    description: str
    short_description: str
    change_axis: str
    speaker_axis: str


LOSS_WORDING = {
    "kl": LossWording(
        "mismatch with the raters' votes",
        "mismatch with the votes",
        "Change in KL divergence",
        "KL divergence",
    ),
    "crps": LossWording(
        "error in predicting one rater's answer",
        "error",
        "Change in the error (%)",
        "CRPS (lower is better)",
    ),
}
"""By `Metric.key`."""
