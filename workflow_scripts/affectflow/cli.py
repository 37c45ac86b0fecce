"""The `affectflow` command. Subcommands are imported lazily, so that --help is instant."""

import argparse
import io
import sys
from pathlib import Path
from typing import Any

from affectflow import CONFIG, WORKFLOW_DIRECTORY, __version__
from affectflow.core.collector import pause_garbage_collection
from affectflow.errors import ERROR_PREFIX, InputError


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    if isinstance(sys.stdout, io.TextIOWrapper):
        # The terminal's encoding may lack a character of a name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if argv[:1] == ["run"]:
            from affectflow.commands.run.command import run_workflow

            return run_workflow(argv[1:], WORKFLOW_DIRECTORY)
        flags = build_parser().parse_args(argv)
        command = vars(flags).pop("command")
        if command == "init":
            from affectflow.commands.init.command import write_config

            print(write_config(flags))
            return 0
        if command == "label":
            from affectflow.commands.label.command import write_page

            snakefile = WORKFLOW_DIRECTORY / "Snakefile"
            snakemake = [sys.executable, "-P", "-m", "snakemake", f"--snakefile={snakefile}"]
            print(write_page(flags, snakemake))
            return 0
        with pause_garbage_collection():
            from affectflow.commands.predict import run_predict

        return run_predict(**vars(flags))
    except KeyboardInterrupt:
        return 130
    except (InputError, OSError) as error:
        from affectflow.commands.run.terminal import Layout

        for line in f"{ERROR_PREFIX}{error}".split("\n"):
            print(Layout.from_stream(sys.stderr).escape_text(line), file=sys.stderr)
        return 1


class _SplitNamesAction(argparse.Action):
    """Accepts both `a b c` and `a,b,c`."""

    def __call__(self, _: object, flags: object, names: Any, option: str | None = None) -> None:
        setattr(flags, self.dest, names[0].split(",") if len(names) == 1 else names)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="affectflow",
        description="From raw emotion recordings to semi-supervised and soft-label results.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser(
        "run", help="run affectflow.yaml, another config or the demo; takes Snakemake's flags"
    )
    for name, add_flags, description in [
        ("init", _add_init_flags, "write a config for a corpus, a manifest or a folder"),
        ("label", _add_label_flags, "write a page on which raters label clips by ear"),
        ("predict", _add_predict_flags, "label recordings with a model; CSV on stdout"),
    ]:
        add_flags(commands.add_parser(name, help=description, description=description))
    return parser


def _add_classes_flag(group: argparse._ArgumentGroup, text: str) -> None:
    group.add_argument("--classes", nargs="+", action=_SplitNamesAction, metavar="NAME", help=text)


def _add_init_flags(init: argparse.ArgumentParser) -> None:
    init.add_argument("path", type=Path, metavar="PATH")
    init.add_argument("--output", type=Path, default=CONFIG, help="default: %(default)s")

    recordings = init.add_argument_group("the recordings")
    recordings.add_argument(
        "--pattern",
        help="for a folder of your own: how its files are named, such as '{speaker}/{label}_*'; "
        "{speaker:2} is two characters, and ? is any one",
    )
    recordings.add_argument(
        "--channels",
        metavar="NAME,NAME",
        help="who is on each channel: roles, as in child,parent, or columns of the pattern, as in "
        "'{first},{second}'",
    )
    segmentation = recordings.add_mutually_exclusive_group()
    for method, text in [("vad", "find the speech"), ("windows", "step through them, for traces")]:
        segmentation.add_argument(
            f"--{method}",
            action="store_const",
            const=method,
            dest="segmentation",
            help=f"the recordings are long: {text}",
        )

    labels = init.add_argument_group("the labels")
    labels.add_argument(
        "--annotations", type=Path, metavar="PATH", help="default: those beside the recordings"
    )
    labels.add_argument("--tiers", metavar="PATTERN", help="such as '{speaker}_emotion'")
    labels.add_argument("--target", metavar="NAME", help="the column to learn; default: `label`")
    target_type = labels.add_mutually_exclusive_group()
    _add_classes_flag(target_type, "the classes to learn")
    target_type.add_argument("--ratings", action="store_true", help="whole numbers are on a scale")
    labels.add_argument(
        "--missing-labels",
        nargs="*",
        metavar="TEXT",
        help="spellings that mean unlabelled, such as NA; with none, NA and None are classes",
    )
    labels.add_argument(
        "--borrow-from",
        type=Path,
        nargs="+",
        action="extend",
        default=[],
        metavar="PATH",
        help="open corpora, manifests or stored models; corpora also give a first estimate for "
        "recordings without any label",
    )


def _add_label_flags(label: argparse.ArgumentParser) -> None:
    label.add_argument("--configfile", type=Path, default=CONFIG, help="default: %(default)s")
    label.add_argument("--experiment", metavar="NAME", help="needed only where there are several")
    label.add_argument("--corpus", metavar="NAME", help="needed only where there are several")
    label.add_argument("--output", type=Path, help="default: label-1.html, label-2.html and so on")

    question = label.add_argument_group("what is asked")
    question.add_argument("--target", metavar="NAME", help="default: the experiment's, or `label`")
    answer_type = question.add_mutually_exclusive_group()
    _add_classes_flag(answer_type, "default: the experiment's, or the labels'")
    answer_type.add_argument(
        "--scale", nargs=2, type=float, metavar=("LOW", "HIGH"), help="ask for a rating instead"
    )
    question.add_argument("--question", metavar="TEXT", help="your own wording")

    clips = label.add_argument_group("which clips")
    clips.add_argument("--count", type=int, metavar="N", help="default: at most 100")
    clips.add_argument("--random", action="store_true", help="pass over label_next.csv")
    clips.add_argument(
        "--labelled", action="store_true", help="take labelled ones, to see how raters agree"
    )
    clips.add_argument("--seed", type=int, default=0, help="of the sample and the order")
    clips.add_argument("--no-video", action="store_true", help="leave the faces out")


def _add_predict_flags(predict: argparse.ArgumentParser) -> None:
    predict.add_argument("model", type=Path, metavar="MODEL", help="a model/ folder")
    predict.add_argument(
        "files", type=Path, nargs="+", metavar="FILE", help="audio, video, or folders of them"
    )
    predict.add_argument(
        "--table",
        action="append",
        default=[],
        metavar="VIEW=FILE",
        help="the features of a view that media cannot give",
    )
    predict.add_argument(
        "--trust-custom-code",
        action="store_true",
        help="import and run the Python class that the model's `custom` view names",
    )
    predict.add_argument(
        "--format",
        choices=["csv", "textgrid", "eaf"],
        default="csv",
        help="textgrid and eaf write a file for each recording, for Praat and ELAN",
    )
    predict.add_argument("--output", type=Path, metavar="FOLDER", help="where to write files")
    predict.add_argument(
        "--annotations",
        type=Path,
        metavar="PATH",
        help="who speaks when: an RTTM, ELAN or TextGrid file, or a folder of them",
    )
    predict.add_argument(
        "--tiers", metavar="PATTERN", help="which of their tiers to read, such as '{speaker}_words'"
    )
    predict.add_argument(
        "--channels", metavar="NAME,NAME", help="who is on each channel, from the first on"
    )
