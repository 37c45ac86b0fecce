"""`affectflow predict`: predictions on stdout or in a directory, and messages on stderr."""

import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from affectflow.errors import InputError
from affectflow.model.format import Model
from affectflow.model.output import resolve_output_directory
from affectflow.model.predict import predict
from affectflow.tables.writing import format_csv


def run_predict(
    model: Path,
    files: Sequence[Path],
    table: Sequence[str] = (),
    *,
    format: str = "csv",
    output: Path | None = None,
    annotations: Path | None = None,
    tiers: str | None = None,
    channels: str | None = None,
    trust_custom_code: bool = False,
) -> int:
    """Run the command with its parsed flags. Return 1 if no segment was labelled, else 0."""
    tables = _parse_table_flags(table)
    loaded_model = Model.load(model)
    if loaded_model.description.synthetic:
        print("This model learned from synthetic data: its labels mean nothing.", file=sys.stderr)
    with warnings.catch_warnings():
        warnings.showwarning = lambda text, *_, **__: print(f"Note: {text}", file=sys.stderr)
        rows, skipped = predict(
            loaded_model,
            files,
            tables,
            progress=True,
            annotations=annotations,
            tiers=tiers,
            channels=channels,
            format=format,
            output=output,
            trust_custom_code=trust_custom_code,
        )
    if not (directory := resolve_output_directory(format, output)):
        # UTF-8 whatever the locale, as in every other CSV.
        sys.stdout.buffer.write(format_csv(rows).encode("utf-8"))
        sys.stdout.flush()
    elif len(rows):
        print(f"The labels and timelines are in {directory}.", file=sys.stderr)
    for file, start, end, reason in skipped.itertuples(index=False):
        times = "" if pd.isna(start) else f" from {start:.2f} to {end:.2f} s"
        print(f"Skipped {file}{times}: {reason}.", file=sys.stderr)
    if unfamiliar_count := int(rows.get("unfamiliar", pd.Series(False)).sum()):
        print(
            f"Note: {unfamiliar_count:,} of {len(rows):,} segments sound unfamiliar to this "
            "model, so its estimate does not hold for them. The column `unfamiliar` marks them.",
            file=sys.stderr,
        )
    has_speaker_turns = loaded_model.description.has_speaker_turns
    if has_speaker_turns and "speaker" not in rows and rows["file"].duplicated().any():
        print(
            "Note: this model learned from one speaker at a time, but these segments may hold "
            "two. Say who speaks with --annotations or --channels.",
            file=sys.stderr,
        )
    return int(rows.empty)


def _parse_table_flags(tables: Sequence[str]) -> dict[str, Path]:
    """Parse the VIEW=FILE arguments of --table into paths by view."""
    paths: dict[str, Path] = {}
    for argument in tables:
        view, _, path = argument.partition("=")
        if not view or not path:
            raise InputError(f"--table takes VIEW=FILE, such as face=units.csv, not '{argument}'.")
        if view in paths:
            raise InputError(f"--table gives the view '{view}' twice.")
        # A shell does not expand a tilde after the equals sign of an option's value.
        paths[view] = Path(path).expanduser()
    return paths
