"""`affectflow run`: parse the flags and call Snakemake in this process, to start only once."""

import argparse
import io
import os
import re
import sys
from contextlib import redirect_stderr
from pathlib import Path

from affectflow import CONFIG
from affectflow.commands.run.failures import hide_full_disk_tracebacks
from affectflow.commands.run.terminal import Layout
from affectflow.core.collector import pause_garbage_collection
from affectflow.errors import InputError
from affectflow.workflow.yaml_files import check_config_file

# The flags that limit Snakemake's parallelism.
PARALLELISM_FLAG = re.compile(r"-[a-z]*[cj]|--(cores|jobs|profile|executor)")
# Attributes of Snakemake's parsed arguments that ask for its output, which is then not captured.
PASSTHROUGH_OPTIONS = """
    dryrun touch immediate_submit printshellcmds quiet verbose debug debug_dag show_failed_logs
    logger lint print_compilation dag rulegraph filegraph d3dag summary detailed_summary
    list_rules list_target_rules list_changes list_input_changes list_params_changes list_untracked
    list_conda_envs report reporter archive containerize export_cwl generate_unit_tests
    unlock cleanup_metadata cleanup_shadow delete_all_output delete_temp_output
    conda_cleanup_envs conda_create_envs_only container_cleanup_images draft_notebook edit_notebook
""".split()  # noqa: SIM905


def build_run_parser() -> argparse.ArgumentParser:
    """Build the parser of the flags that are not forwarded to Snakemake."""
    parser = argparse.ArgumentParser(
        prog="affectflow run",
        usage="%(prog)s [--configfile FILE | --demo] [--snakemake-output] [Snakemake's flags]",
        description="Runs affectflow.yaml, or the config that --configfile names. Where there is "
        "neither, it runs the demo. It takes all of Snakemake's flags, which are listed above.",
        add_help=False,
        allow_abbrev=False,
    )
    parser.add_argument("--demo", action="store_true", help="pass over affectflow.yaml")
    output_help = "show all that Snakemake and its jobs print"
    parser.add_argument("--snakemake-output", action="store_true", help=output_help)
    return parser


def run_workflow(argv: list[str], workflow_directory: Path) -> int:
    """Run the Snakefile in `workflow_directory` with the flags `argv`. Return the exit status."""
    with pause_garbage_collection():
        from snakemake.cli import args_to_api, parse_args
        from snakemake.exceptions import print_exception

    options, flags = build_run_parser().parse_known_args(argv)
    try:
        # The parser reports the profiles that it reads.
        with redirect_stderr(io.StringIO()) as parser_stderr:
            parser, arguments = parse_args(_build_snakemake_argv(flags, workflow_directory))
    except SystemExit:
        if {"-h", "--help"} & {*flags}:
            print(f"\n{build_run_parser().format_help()}", end="")
        # Omit Snakemake's usage text, which has more than a hundred lines.
        _, separator, message = parser_stderr.getvalue().rpartition(": error: ")
        if separator:
            raise InputError(f"{message.strip()}. See `affectflow run --help`.") from None
        sys.stderr.write(parser_stderr.getvalue())
        raise
    except Exception as error:
        raise InputError(str(error)) from None

    if options.demo and arguments.configfile:
        raise InputError("--demo and --configfile cannot go together. Leave one out.")
    default_config = Path(arguments.directory or "") / CONFIG
    if not (options.demo or arguments.configfile) and os.path.lexists(default_config):
        arguments.configfile = [default_config]
    heading = _format_heading(arguments)
    if options.demo:
        # Without an explicit config, the Snakefile would load `default_config`.
        arguments.configfile = [workflow_directory / "config.yaml"]
    for path in arguments.configfile or []:
        if not path.exists() or path.is_dir():
            raise InputError(f"there is no config {path}. `affectflow init` writes one.")
        # Snakemake parses the file before the Snakefile runs. A pipe can be read only once.
        if path.is_file():
            check_config_file(path)

    hide_full_disk_tracebacks()

    def run_snakemake() -> bool:
        try:
            return bool(args_to_api(arguments, parser))
        except Exception as error:
            print_exception(error)
            return False

    if options.snakemake_output or any(vars(arguments).get(name) for name in PASSTHROUGH_OPTIONS):
        if not arguments.quiet:
            print(Layout.from_stream(sys.stderr).escape_text(heading), file=sys.stderr)
        sys.stderr.write(parser_stderr.getvalue())
        return 0 if run_snakemake() else 1
    with pause_garbage_collection():
        from affectflow.commands.run.reporter import ConsoleReporter

    return ConsoleReporter().report_run(heading, run_snakemake)


def _build_snakemake_argv(flags: list[str], directory: Path) -> list[str]:
    """Add the Snakefile and a default `--cores` to `flags`, and resolve bundled profiles."""
    profiles = {f"profiles/{path.name}": str(path) for path in (directory / "profiles").iterdir()}
    flags = [flag if os.path.lexists(flag) else profiles.get(flag, flag) for flag in flags]
    if not any(map(PARALLELISM_FLAG.match, flags)) and "SNAKEMAKE_PROFILE" not in os.environ:
        flags = ["--cores=all", *flags]
    return [f"--snakefile={directory / 'Snakefile'}", *flags]


def _format_heading(arguments: argparse.Namespace) -> str:
    location = f" in {arguments.directory}" if arguments.directory else ""
    if arguments.configfile:
        return f"Running {' and '.join(map(str, arguments.configfile))}{location}."
    if any(setting.startswith("corpora=") for setting in arguments.config or []):
        return f"Running the settings of --config{location}."
    return f"Running the demo{location}, on synthetic data. For your own, see `affectflow init`."
