"""The results that Zhang et al. (2018) report for arousal in RECOLA, as UAR in percent."""

VIEW_SETS = ("audio", "video", "audio+video")

TABLE_1 = {"pool": (23, 623, 344), "test": (11, 366, 149)}
"""The numbers of speakers, positive items and negative items."""

# Columns: method, model, views, and the initial, last, maximum and mean UAR over rounds.
TABLE_2 = """\
self_training        rnn audio       68.1±5.8  70.6±5.9  70.9±6.1  69.7±5.6
self_training        rnn video       65.9±2.6  68.2±1.9  68.2±1.9  67.0±1.8
self_training        rnn audio+video 69.1±5.1  73.4±4.1  73.4±4.1  70.8±4.6
self_training        svm audio       58.2±4.4  59.1±14.7 59.7±11.7 58.9±11.8
self_training        svm video       61.2±4.5  61.7±16.3 62.1±15.9 61.1±13.3
self_training        svm audio+video 60.3±5.4  64.3±13.8 64.6±11.5 63.3±11.8
multi_modality       rnn audio       68.1±5.8  73.7±4.6  73.7±4.3  72.3±4.6
multi_modality       rnn video       65.9±2.6  70.0±1.6  70.0±1.7  68.6±2.1
multi_modality       rnn audio+video 69.1±5.1  76.0±2.0  76.0±2.1  74.2±3.1
multi_modality       svm audio       58.2±4.4  58.9±12.2 60.4±9.6  59.2±10.6
multi_modality       svm video       61.2±4.5  65.4±11.3 65.5±11.4 63.9±9.6
multi_modality       svm audio+video 60.3±5.4  66.9±12.4 66.9±12.3 65.2±10.9
multi_model          rnn audio       68.1±5.8  69.2±5.3  69.8±5.7  69.2±5.5
multi_model          rnn video       65.9±2.6  68.8±3.6  68.9±3.6  68.0±3.7
multi_model          rnn audio+video 69.1±5.1  73.6±2.6  73.6±2.6  72.7±3.4
multi_model          svm audio       58.2±4.4  67.7±4.6  67.7±4.6  64.9±4.9
multi_model          svm video       61.2±4.5  68.8±4.1  68.8±4.1  66.0±4.2
multi_model          svm audio+video 60.3±5.4  72.1±2.3  72.1±2.3  69.0±3.0
multi_modality_model rnn audio       68.1±5.8  70.4±5.9  71.6±4.6  70.7±5.4
multi_modality_model rnn video       65.9±2.6  70.0±1.4  70.1±1.4  69.2±1.7
multi_modality_model rnn audio+video 69.1±5.1  74.7±1.7  74.8±1.7  73.8±2.4
multi_modality_model svm audio       58.2±4.4  67.3±5.2  67.6±5.2  65.6±4.6
multi_modality_model svm video       61.2±4.5  69.9±0.8  69.9±0.8  67.2±1.9
multi_modality_model svm audio+video 60.3±5.4  70.3±1.7  70.3±1.7  68.0±2.9
"""

TABLE_3 = {
    "label_spreading": "53.7±0.0 58.1±0.0 53.8±0.0",
    "label_propagation": "67.3±0.0 59.4±0.0 64.8±0.0",
    "gan": "68.1±3.7 67.5±3.1 71.5±3.7",
    "autoencoder": "70.4±4.1 65.3±2.3 70.3±4.7",
}
"""One cell for each of `VIEW_SETS`. The paper's last two rows repeat maxima of Table II."""


def split_cells(row: str) -> list[str]:
    return [cell.replace("±", " ± ") for cell in row.split()]


def get_table_2_rows(method: str, model: str) -> list[list[str]]:
    """Return the loop's rows of views, initial, last, maximum and mean UAR, if the paper has it."""
    rows = map(split_cells, TABLE_2.splitlines())
    return [row[2:] for row in rows if row[:2] == [method, model.removesuffix("_paper")]]
