"""Resolution of speaker identity across recordings from the names in annotations."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping

from affectflow.core.names import normalise_speaker
from affectflow.corpora.annotations.tiers import format_names
from affectflow.errors import InputError

DIARISED = re.compile(r"SPEAKER_\d\d")
DIARISER_PREFIXES = ("speaker", "spk")
PADDED = re.compile(r"(?<!\d)0\d")
NUMBERED = re.compile(r"(?P<prefix>\D*?)((?P<number>\d+)|(?<![^\W_])(?P<letter>[a-z]))")
# Roles that one person may have in all sessions.
STAFF = re.compile("interviewer|experimenter|examiner|researcher|therapist|clinician|moderator")
# Roles that a different person has in each session.
ROLES = re.compile(
    "child|chi|infant|baby|toddler|mother|mot|mum|mom|father|fat|dad|parent|caregiver|adult|sibling|"
    "husband|wife|partner|spouse|man|woman|male|female|m|f|left|right|participant|subject|speaker|"
    "interviewee|patient|client|student|caller|customer|kchi|och|fem|mal"
)
MIN_RECORDING_FRACTION = 0.75


class MissingDyadsError(InputError):
    """Recurring speaker names are ambiguous without a `dyad` column."""


def resolve_speakers(
    names: Mapping[str, set[str]],
    manifest_names: Mapping[str, set[str]] | None,
    dyads: Mapping[str, str],
) -> tuple[dict[tuple[str, str], str], list[str]]:
    """Return each person's name in the corpus, by recording and raw name, and notes.

    `names` are by recording, as are the manifest's `dyads` and `manifest_names` (None if `names`
    are those). A name is one person, unless it is a diariser's (one file) or a role (one dyad).
    """
    keys = {recording: set(map(normalise_speaker, group)) for recording, group in names.items()}
    keys = {recording: group for recording, group in keys.items() if group}
    numbered = _find_restarting_names(keys)
    # A zero-padded name such as P01 is a participant id or a diariser's label, never a role.
    padded = set(map(normalise_speaker, filter(PADDED.search, set().union(*names.values()))))
    diarised = {key for key in numbered if key.startswith(DIARISER_PREFIXES)}
    by_dyad: dict[str, set[str]] = defaultdict(set)
    for recording in keys.keys() & dyads.keys():
        by_dyad[dyads[recording]] |= keys[recording]
    roles = numbered - padded
    # Several dyads of the very same people would be one, so these are roles in any language.
    if manifest_names and len(set(map(frozenset, by_dyad.values()))) == 1 < len(by_dyad):
        roles |= by_dyad.popitem()[1]
    manifest_names = manifest_names or {}

    speakers = {}
    for recording, group in names.items():
        manifest_keys = set(map(normalise_speaker, manifest_names.get(recording, ())))
        for name in group:
            key, scope = normalise_speaker(name), ""
            if key in manifest_keys or STAFF.fullmatch(key):
                pass
            elif key in diarised or DIARISED.fullmatch(name):
                scope = recording
            elif key in roles or ROLES.fullmatch(key):
                scope = dyads.get(recording, recording)
            speakers[recording, name] = f"{scope}/{name}" if scope else name

    scoped = sorted(pair for pair, person in speakers.items() if person != pair[1])
    unlinked = [pair for pair in scoped if not (pair[0] in dyads or manifest_names.get(pair[0]))]
    if unlinked and len({recording for recording, _ in scoped}) > 1:
        raise MissingDyadsError(
            f"the names {format_names(sorted({name for _, name in scoped}))} do not say whether "
            f"a person of {unlinked[0][0]} is in another recording too, so a test could meet a "
            "voice that was learnt. Give the manifest a column `dyad`, with one value for the "
            "recordings that share people and another for each other recording."
        )
    counts = Counter(person for (_, name), person in speakers.items() if person == name)
    min_count = max(MIN_RECORDING_FRACTION * len(keys), 2)
    frequent = sorted(name for name, count in counts.items() if count >= min_count)
    note = (
        f"The names {format_names(frequent)} are in most recordings, and each is taken for one "
        "person, who makes partners of all whom they meet, so that hardly anybody can be held out. "
        "Leave out an interviewer with `without_speakers: [name]` in the corpus's settings. If the "
        "names stand for other people each time, give each group a `dyad` in the manifest."
    )
    return speakers, [note] * bool(frequent)


def _find_restarting_names(keys: Mapping[str, set[str]]) -> set[str]:
    """Return names such as A and B, or S1 and S2, whose numbering restarts in most recordings."""
    numbers: dict[str, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
    members = defaultdict(set)
    for recording, names in keys.items():
        for key in names:
            if match := NUMBERED.fullmatch(key):
                number = int(match["number"] or ord(match["letter"]) - ord("a") + 1)
                numbers[match["prefix"]][recording].add(number)
                members[match["prefix"]].add(key)
    restarting = set()
    for prefix, by_recording in numbers.items():
        restarts = [min(ids) <= 1 and max(ids) <= len(ids) for ids in by_recording.values()]
        # P1 alone in several recordings is as likely to be one participant.
        is_count = prefix.startswith(DIARISER_PREFIXES) or max(map(len, by_recording.values())) > 1
        if is_count and len(restarts) > 1 and sum(restarts) >= MIN_RECORDING_FRACTION * len(keys):
            restarting |= members[prefix]
    return restarting
