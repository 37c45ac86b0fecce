"""The report's glossary. A page defines only the terms that occur on it."""

import re
from typing import NamedTuple


class Term(NamedTuple):
    name: str
    pattern: str
    """A regular expression that finds the term in a page's text."""
    meaning: str
    """Its first sentence is also shown alone, beneath the overview table."""

    @property
    def anchor(self) -> str:
        return "word-" + re.sub(r"\W+", "-", self.name.lower())

    @property
    def first_sentence(self) -> str:
        return self.meaning.partition(". ")[0].removesuffix(".") + "."


TERMS = [
    Term(
        "95% interval",
        "interval",
        "The range in which a score would plausibly lie with other speakers like these. Two "
        "models are tested on the same speakers, so their difference can be clear although their "
        "own intervals overlap.",
    ),
    Term(
        "Accuracy",
        "[Aa]ccuracy",
        "The share of all items that the model labelled correctly. Common classes count for more "
        "than rare ones, so some papers call it weighted accuracy (WA).",
    ),
    Term(
        "auto",
        r"\bauto\b|[Rr]ecommended model",
        "The recommended model, which tunes itself on the training speakers. It is the one that "
        "affectflow stores for labelling new recordings.",
    ),
    Term(
        "Borrowing",
        "[Bb]orrow",
        "Learning also from other labelled corpora, the lenders, whose classes need not match.",
    ),
    Term(
        "Brier score",
        "Brier",
        "The squared difference between the predicted probabilities and the shares of the votes, "
        "summed over the classes; lower is better.",
    ),
    Term(
        "Calibration error",
        "[Cc]alibrat",
        "How far the model's confidence is from how often it is right; 0 is best. If the labels "
        "that it gives with 80% confidence are right 75% of the time, the error is 5 points. To "
        "calibrate a model is to adjust its confidence, on training speakers, so that the two "
        "agree.",
    ),
    Term(
        "CCC",
        "CCC",
        "Concordance correlation coefficient, the agreement between predicted and given ratings: "
        "1 is perfect, and in one corpus 0 is chance. Unlike Pearson's r, it also falls when the "
        "predictions are too high, too low or too alike.",
    ),
    Term(
        "Cross-entropy",
        "[Cc]ross-entropy",
        "The KL divergence plus the raters' own disagreement (CE for short); lower is better. It "
        "ranks models as the KL divergence does, but cannot reach 0 where raters disagree.",
    ),
    Term(
        "CRPS",
        "CRPS",
        "Continuous ranked probability score, how far the predicted range of ratings lies from "
        "each rater's answer, in points of the rating scale; lower is better. A model gains "
        "nothing by overstating or understating its doubt.",
    ),
    Term(
        "ELM",
        r"\bELM|\belm_|[Ss]imple network",
        "Extreme learning machine, the simple network of Kim and Kim (2018). Its first "
        "layer is random, and only its last is trained.",
    ),
    Term(
        "Enhanced",
        r"\b[Ee]nhanced",
        "An enhanced loop picks all its items anew in each round, and so can undo a wrong label. "
        "A plain loop keeps whatever it has picked.",
    ),
    Term(
        "Fold",
        r"\b[Ff]olds?\b|[Hh]eld-out",
        "A group of speakers who are held out of training, so that the model can be tested on "
        "them. Each fold takes its turn.",
    ),
    Term(
        "Jensen-Shannon divergence",
        "Jensen",
        "A relative of the KL divergence that is gentler on confident mistakes; 0 is a perfect "
        "match, and 0.69 is the worst.",
    ),
    Term(
        "KL divergence",
        r"\bKL\b",
        "Kullback-Leibler divergence, how far the predicted probabilities lie from the shares of "
        "the raters' votes: 0 is a perfect match, and lower is better. If the raters split 80:20 "
        "and the model says 50:50, it is 0.19. It uses natural logarithms.",
    ),
    Term(
        "Krippendorff's alpha",
        "Krippendorff",
        "How well the raters agree: 1 is perfectly, and 0 is no better than by chance.",
    ),
    Term(
        "Log loss",
        "[Ll]og loss",
        "A penalty for giving the right class a low probability: 0 is perfect, and lower is "
        "better. Giving it 50% costs 0.69, and giving it 10% costs 2.30.",
    ),
    Term(
        "Loop",
        r"\b[Ll]oops?\b",
        "A way to learn from unlabelled items in rounds. In each, the models label the items that "
        "they are surest of, and are then trained on those too. In self-training, one model does "
        "so for itself. In co-training, the views take turns. Collaborating views or models vote.",
    ),
    Term(
        "Macro F1",
        r"\bF1\b",
        "A score that balances each class's recall against its precision, averaged over the "
        "classes; higher is better.",
    ),
    Term(
        "Partners",
        "[Pp]artner",
        "Speakers who were recorded in conversation with each other. Their recordings are alike, "
        "so they should stay on one side of a split into training and test speakers.",
    ),
    Term(
        "Precision",
        "[Pp]recision",
        "Of the items that the model put in a class, the share that belong there.",
    ),
    Term(
        "Prior",
        r"\b[Pp]rior\b",
        "How common each class or rating is, which is all that one can go by without the "
        "recording. A balanced prior treats all classes as equally common.",
    ),
    Term("Recall", "[Rr]ecall", "Of the items of a class, the share that the model recognised."),
    Term(
        "RMSE",
        "RMSE",
        "Root mean squared error, the typical distance between predicted and given ratings, in "
        "points of the rating scale; lower is better.",
    ),
    Term(
        "RNN",
        r"(?i:\brnn\b)",
        "Recurrent neural network, one of the two models that Zhang et al. (2018) used.",
    ),
    Term(
        "Seed",
        r"\b[Ss]eeds?\b|draws? of labels",
        "One repetition of an experiment with other random choices, such as which labels are "
        "drawn. The test speakers stay the same.",
    ),
    Term(
        "Segment",
        "[Ss]egment",
        "A stretch of a recording that gets one label, such as a clip or an utterance. It is also "
        "called an item.",
    ),
    Term(
        "SVM",
        r"(?i:\bsvm)",
        "Support vector machine, a standard classifier that reviewers often expect as a baseline.",
    ),
    Term(
        "UAR",
        "UAR",
        "Unweighted average recall, the share of each class's items that the model recognised, "
        "averaged over the classes; higher is better. Rare classes count as much as common ones, "
        "so guessing among four classes gives 25% in one corpus.",
    ),
    Term(
        "View",
        r"\b[Vv]iews?\b",
        "One set of features that describes each segment, such as measures of the voice or of the "
        "face.",
    ),
    Term(
        "Winning class",
        "winning class",
        "The class that got the most votes for an item, even if that is not more than half of "
        "them. Learning the shares of all the votes instead is called learning from soft labels.",
    ),
]


def find_terms(text: str) -> list[Term]:
    return [term for term in TERMS if re.search(term.pattern, text)]
