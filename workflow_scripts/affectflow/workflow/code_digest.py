"""Hash the code that a job depends on. Snakemake sees neither imported modules nor upgrades.

Syntax trees are hashed, so comments, docstrings and formatting do not count. A module counts as a
whole, except for settings and registries: these cover every corpus, extractor and protocol, of
which a job runs one, so each of their top-level definitions counts separately.
"""

import ast
import hashlib
import json
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from importlib.util import cache_from_source, resolve_name
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from affectflow.core.files import write_text
from affectflow.errors import InputError

PACKAGE = Path(__file__).parents[1]
HASHED_BY_DEFINITION = (
    "config/*.py",
    "**/settings.py",
    "*/registry.py",
    "workflow/config.py",
    "workflow/tasks.py",
)
INERT_TYPES = {ast.Expr, ast.Pass, ast.If}


class CodeDigest(NamedTuple):
    digest: str
    """The hash of the modules, definitions and templates that a job reaches."""
    versions: dict[str, str]
    """The versions of the distributions that provide `libraries`."""
    libraries: list[str]
    """The third-party import names in that code."""


@dataclass
class CodeUnit:
    """A module, or one definition of a module in `HASHED_BY_DEFINITION`."""

    digest: str = ""
    dependencies: set[str] = field(default_factory=set)
    """Qualified names of the modules and definitions that it imports or refers to."""


def compute_code_digest(
    *roots: str, task: BaseModel | None = None, user_root: Path | None = None
) -> CodeDigest:
    """Hash all code that is reachable from `roots` and from the settings classes in `task`.

    Each root is `module` or `module:attribute`, as in the registries. Modules in the directory
    `user_root` are hashed like the package's, and all others count as libraries.
    """
    classes = {base for model in set(_iter_model_types(task)) for base in model.__mro__}
    pending = {f"{base.__module__}.{base.__qualname__}" for base in classes}
    pending = {name for name in pending if name.startswith(f"{PACKAGE.name}.")}
    pending |= {root.replace(":", ".") for root in roots}
    root_packages = {name.partition(".")[0] for name in pending}
    # The neighbours of a package in site-packages are libraries.
    has_neighbours = user_root and not user_root.name.endswith("-packages")
    digests, libraries = {}, set()
    while pending:
        name, unit = pending.pop(), None
        if (top_level := name.partition(".")[0]) == PACKAGE.name:
            unit = _find_unit(name, PACKAGE.parent)
        elif user_root and (has_neighbours or top_level in root_packages):
            unit = _find_unit(name, user_root)
        if unit is None:
            libraries.add(top_level)
        elif name not in digests:
            digests[name] = unit.digest
            # Importing a name also runs the module and the packages above it.
            pending |= {*unit.dependencies, name.rpartition(".")[0] or top_level}
    hashed_packages = {name.partition(".")[0] for name in digests}
    names = sorted(libraries - hashed_packages - sys.stdlib_module_names)
    text = repr([roots, sorted(item for item in digests.items() if item[1])])
    return CodeDigest(_hash(text)[:16], get_versions(names), names)


def _iter_model_types(value: object) -> Iterator[type]:
    if isinstance(value, BaseModel):
        yield type(value)
        value = vars(value)
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iter_model_types(item)


@cache
def _find_unit(name: str, import_root: Path) -> CodeUnit | None:
    """Return the unit of a module or of a name in one, or None if `import_root` has neither."""
    for module, _, key in [(name, "", ""), name.rpartition(".")]:
        base = import_root.joinpath(*module.split("."))
        for file in (base / "__init__.py", base.with_suffix(".py")) if module else ():
            if file.is_file():
                # A name that has no unit is hashed with its module.
                try:
                    return _load_units(module, file).get(key, CodeUnit())
                except (SyntaxError, ImportError) as error:
                    raise InputError(f"{file} cannot be imported: {error}") from None
    return None


@cache
def _load_units(module: str, file: Path) -> dict[str, CodeUnit]:
    """Parse the module. The package's own are cached beside their bytecode, by their content."""
    if module.partition(".")[0] != PACKAGE.name:
        return _parse_module(module, file, [])  # A user's module may lie beside a whole corpus.
    data_files = _list_data_files(file.parent)
    key = _hash(" ".join([module, *map(_hash_file, [Path(__file__), file, *data_files])]))
    cache_path = Path(cache_from_source(file)).with_suffix(".json")
    with suppress(OSError, ValueError, KeyError):
        entries = json.loads(cache_path.read_bytes())[key]
        return {name: CodeUnit(digest, set(names)) for name, (digest, names) in entries.items()}
    units = _parse_module(module, file, data_files)
    entries = {name: (unit.digest, sorted(unit.dependencies)) for name, unit in units.items()}
    with suppress(OSError):
        write_text(cache_path, json.dumps({key: entries}))
    return units


def _parse_module(module: str, file: Path, data_files: list[Path]) -> dict[str, CodeUnit]:
    """Return the module's units by name. What runs for every importer has the name ''."""
    is_internal = module.partition(".")[0] == PACKAGE.name
    is_split = is_internal and any(map(file.relative_to(PACKAGE).full_match, HASHED_BY_DEFINITION))
    definitions: dict[str, list[ast.stmt]] = {"": []}
    for statement in ast.parse(file.read_bytes(), file).body:
        names = _get_bound_names(statement)
        is_version = names == ["__version__"] and module == PACKAGE.name
        for name in names if names and (is_split or is_version) else [""]:
            definitions.setdefault(name, []).append(statement)
    # A registry's functions do not depend on its table: the entries in use are a job's roots.
    tables = {name for name in definitions if name.isupper() and file.stem == "registry"}
    scope = {name: f"{module}.{name}" for name in definitions.keys() - {"", *tables} if is_split}
    package = module if file.stem == "__init__" else module.rpartition(".")[0]
    return {
        name: _analyse(_select_nodes(name, nodes), package, data_files, scope)
        for name, nodes in definitions.items()
    }


def _select_nodes(name: str, statements: list[ast.stmt]) -> list[Any]:
    """Return the parts of the definition of `name` that can affect a job's result."""
    match statements if name else None:
        case [ast.ImportFrom(module, aliases, level)]:
            aliases = [alias for alias in aliases if (alias.asname or alias.name) == name]
            return [ast.ImportFrom(module, aliases, level)]
        case [ast.ClassDef(bases=bases, body=body, decorator_list=decorators)]:
            # Field types and validators have already shaped the values in the job's task.
            nodes: list[Any] = [*bases, *decorators]
            for node in body:
                node_decorators = map(ast.unparse, getattr(node, "decorator_list", ()))
                if isinstance(node, ast.AnnAssign):
                    nodes += [node.target, node.value]
                elif not any("_validator" in decorator for decorator in node_decorators):
                    nodes.append(node)
            return nodes
    return statements


def _get_bound_names(statement: ast.stmt) -> list[str]:
    match statement:
        case ast.FunctionDef(name) | ast.ClassDef(name):
            return [name]
        case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
            return [name]
        case ast.Import(aliases) | ast.ImportFrom(_, aliases):
            return [alias.asname or alias.name.partition(".")[0] for alias in aliases]
    return []


def _analyse(
    nodes: Iterable[Any], package: str, data_files: list[Path], scope: dict[str, str]
) -> CodeUnit:
    """Hash `nodes` and collect their dependencies in one pass, which is faster than `ast.dump`.

    `package` resolves relative imports, `data_files` may be templates, and `scope` maps the
    separately hashed names of the same module to their qualified names.
    """
    unit, tokens = CodeUnit(), []
    queue: list[Any] = [list(nodes)]
    for node in queue:
        node_type = type(node)
        if node_type is list:
            children = [c for c in node if type(c) not in INERT_TYPES or not _is_inert(c)]
            tokens.append(str(len(children)))
            queue += children
        elif node_type is ast.Name:
            tokens.append(f"${node.id}")
            if node.id in scope:
                unit.dependencies.add(scope[node.id])
        elif node_type is ast.Constant:
            tokens.append(f"={node.value!r}")
        elif isinstance(node, ast.AST):
            tokens.append(node_type.__name__)
            queue += [getattr(node, name) for name in node._fields]
            if node_type in (ast.Call, ast.Import, ast.ImportFrom):
                unit.dependencies.update(_list_imports(node, package))
        else:
            tokens.append(repr(node))
    text = " ".join(tokens)
    unit.digest = _hash(text + _hash_templates(text, data_files)) if len(tokens) > 1 else ""
    return unit


def _is_inert(node: ast.stmt) -> bool:
    """Return whether `node` is a docstring, a `pass` in its place, or `if TYPE_CHECKING`."""
    match node:
        case ast.Expr(ast.Constant()) | ast.Pass() | ast.If(ast.Name("TYPE_CHECKING"), _, []):
            return True
    return False


def _list_imports(node: ast.AST, package: str) -> list[str]:
    match node:
        case ast.Import(aliases):
            return [alias.name for alias in aliases]
        case ast.ImportFrom(module, aliases, level):
            parent = resolve_name("." * level + (module or ""), package)
            return [parent, *(f"{parent}.{alias.name}" for alias in aliases)]
        case ast.Call(ast.Name("find_spec"), [ast.Constant(str(library))]):
            return [library]
    return []


def _hash_templates(text: str, data_files: list[Path]) -> str:
    """Hash the `data_files` that `text` names, and those that these include."""
    contents: dict[Path, str] = {}
    while paths := [p for p in data_files if p not in contents and p.name in text]:
        contents |= {path: path.read_text("latin-1") for path in paths}
        text = " ".join(contents.values())
    return _hash(repr(list(contents.values())))


@cache
def _list_data_files(directory: Path) -> list[Path]:
    paths: list[Path] = []
    for path in sorted(directory.iterdir()):
        if path.is_dir():
            # A subpackage's files belong to its modules.
            if path.name not in ("__pycache__", "bundled") and not (path / "__init__.py").exists():
                paths += _list_data_files(path)
        elif path.suffix not in ("", ".py"):
            paths.append(path)
    return paths


@cache
def _hash_file(path: Path) -> str:
    return hashlib.sha256(path.name.encode() + path.read_bytes()).hexdigest()


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


NOT_INSTALLED = "not installed"
# The first path component of each line in a distribution's RECORD, without its suffix.
TOP_LEVEL_NAME = re.compile(r"\n(\w+)[/.]")


def get_versions(import_names: Iterable[str]) -> dict[str, str]:
    """Return the versions of all distributions that provide `import_names`, by normalised name."""
    return dict(sorted(item for name in import_names for item in _find_versions(name).items()))


@cache
def _find_versions(import_name: str) -> dict[str, str]:
    # An editable install lists none of its modules, so fall back on a distribution of that name.
    indexed = _index_distributions().get(import_name)
    distributions = indexed or metadata.distributions(name=import_name)
    versions: dict[str, str] = {}
    for fields in (distribution.metadata for distribution in distributions):
        if fields and (name := fields.get("Name")):
            # An earlier entry of sys.path shadows later ones.
            versions.setdefault(re.sub(r"[-_.]+", "-", name).lower(), fields.get("Version", ""))
    return versions or {import_name: NOT_INSTALLED}


@cache
def _index_distributions() -> dict[str, list[metadata.Distribution]]:
    """Like `metadata.packages_distributions`, without parsing every RECORD and METADATA file."""
    index = defaultdict(list)
    for distribution in metadata.distributions():
        names = (distribution.read_text("top_level.txt") or "").split()
        if not names:
            names = TOP_LEVEL_NAME.findall(f"\n{distribution.read_text('RECORD') or ''}")
        for name in set(names):
            index[name].append(distribution)
    return index
