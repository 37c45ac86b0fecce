"""The speakers of a manifest's recordings, and the dyads that they form."""

import re
from collections import Counter
from pathlib import Path

import pandas as pd

from affectflow.config.corpora import ManifestCorpus
from affectflow.core.groups import join_groups
from affectflow.core.names import normalise_speaker
from affectflow.core.types import Exclusion
from affectflow.corpora.annotations.speakers import resolve_speakers
from affectflow.corpora.inventory import Inventory
from affectflow.errors import InputError

NO_SPEAKER = "no speaker is named, so it could leak into a test"
GROUP_COLUMN = re.compile(
    r"(?i)(dyad|family|couple|household|partner([ _.]?name)?|participant)([ _.]?(id|no|nr|number))?"
)


def join_group_columns(groups: pd.DataFrame, speakers: pd.Series) -> pd.Series:
    """Return each row's dyad, from all columns that say who shares recordings.

    A `partner` may be another row's speaker, or a name that both share.
    """
    is_partner = {name: name.lower().startswith("partner") for name in groups}
    if len(is_partner) == 1 and not any(is_partner.values()):
        return groups.iloc[:, 0]
    links = [
        groups[n].map(normalise_speaker, "ignore") if is_partner[n] else f"{n.lower()} " + groups[n]
        for n in groups
    ]
    links += [speakers.map(normalise_speaker, "ignore")] * any(is_partner.values())
    linked = pd.concat(links).dropna().astype("str")
    return join_groups(linked.index.to_series(), linked).astype("str") if len(linked) else linked


def scope_recurring_names(files: pd.Series, labels: pd.DataFrame) -> None:
    """Rename roles and diarisers' speakers in the files that list several people."""
    if files.is_unique:
        return
    rows = labels.reindex(columns=["speaker", "dyad"]).assign(file=files).dropna(subset="speaker")
    rows = rows[rows.groupby("file")["speaker"].transform("nunique") > 1]
    if rows["file"].nunique() < 2:
        return
    stems = rows["file"].map(lambda file: Path(file).stem)
    recordings = stems if stems.nunique() == rows["file"].nunique() else rows["file"]
    names = rows["speaker"].groupby(recordings).agg(set).to_dict()
    dyads = rows["dyad"].groupby(recordings).first().dropna().to_dict()
    speakers, _ = resolve_speakers(names, None, dyads)
    pairs = zip(recordings, rows["speaker"], strict=True)
    labels.loc[rows.index, "speaker"] = [speakers[pair] for pair in pairs]


def exclude_unnamed(inventory: Inventory, settings: ManifestCorpus) -> None:
    """Exclude the spans whose speaker neither the manifest nor an annotation names."""
    speakers = inventory.details["speaker"]
    if len(speakers) and speakers.isna().all():
        excluded = inventory.annotations.excluded
        example = "".join(f" {item}: {cause}." for item, _, cause in excluded[:1])
        raise InputError(
            f"{settings.path} needs a column 'speaker', since nothing in {settings.annotations} "
            "names one. For tiers that do, give a pattern such as "
            f'`tiers: "{{speaker}}_emotion"`.{example}'
        )
    if not (unnamed := set(speakers.index[speakers.isna()])):
        return
    reason = f"{NO_SPEAKER} (annotate it, or give it a `speaker` or `dyad` in {settings.path})"
    inventory.excluded += [Exclusion(name, "", reason) for name in sorted(unnamed)]
    inventory.notes.append(f"{len(unnamed):,} recordings or parts are left out: {reason}.")
    inventory.recordings = [
        recording._replace(spans=spans)
        for recording in inventory.recordings
        if (spans := tuple(span for span in recording.spans if span.segment not in unnamed))
    ]
    inventory.details = inventory.details[speakers.notna()]


def add_partners(inventory: Inventory, file_speakers: list[tuple[str, str]]) -> None:
    """Put the speakers of one file, on its channels or in `file_speakers`, into one dyad."""
    details = inventory.details
    if channel_recordings := [recording for recording in inventory.recordings if recording.channel]:
        speakers = details["speaker"].to_dict()
        file_speakers = file_speakers + [
            (recording.files["audio"], speakers[span.segment])
            for recording in channel_recordings
            for span in recording.spans
        ]
    pairs = {(file, normalise_speaker(person)) for file, person in file_speakers}
    speaker_counts = Counter(file for file, _ in pairs)
    if not (shared := [(key, file) for file, key in pairs if speaker_counts[file] > 1]):
        return
    names = {recording.files["audio"]: recording.id for recording in inventory.recordings[::-1]}
    keys = details["speaker"].map(normalise_speaker)
    links = pd.DataFrame([(key, f"with {names.get(file, file)}") for key, file in shared])
    manifest_dyads = details.get("dyad", pd.Series(None, details.index, dtype="str"))
    dyads = join_groups(pd.concat([keys, links[0]]), pd.concat([manifest_dyads, links[1]]))
    inventory.details = details.assign(dyad=keys.map(dyads).astype("str"))
