"""Detect errors in a config file that the YAML parser would ignore, or crash on."""

import re
from pathlib import Path

import yaml

from affectflow.errors import InputError

MAX_CONFIG_BYTES = 2**20
MAX_NESTING_DEPTH = 50
# 03 is harmless, but 010 is octal for 8, and the speaker 1_01 would become 101.
DECIMAL_INTEGER = r"[-+]?(0*\d|[1-9]\d*)"


def check_config_file(path: Path) -> None:
    """Raise `InputError` for invalid YAML, duplicate keys, octal numbers or excessive size."""
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise InputError(f"{path} is over the limit of 1 MB for a config.")
    try:
        text = path.read_text(encoding="utf-8")
        # JSON may be indented with tabs, which YAML forbids.
        text = text.expandtabs() if text.lstrip().startswith("{") else text
        depth = 0
        for event in yaml.parse(text, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_NESTING_DEPTH:
                raise InputError(f"{path} is nested more than {MAX_NESTING_DEPTH} deep.")
        if root := yaml.compose(text, yaml.SafeLoader):
            _check_node(root, path, {})
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: is not UTF-8. Save the file as UTF-8.") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None


def _check_node(
    node: yaml.Node, path: Path, extents: dict[yaml.Node, tuple[int, int]]
) -> tuple[int, int]:
    """Return the size in characters and the depth that `node` has once aliases are expanded."""
    if node in extents:
        return extents[node]
    # An alias inside its own anchor expands without end.
    extents[node] = MAX_CONFIG_BYTES + 1, 0
    location = f"{path}, line {node.start_mark.line + 1}"
    if isinstance(node, yaml.ScalarNode):
        if node.tag.endswith(":int") and not re.fullmatch(DECIMAL_INTEGER, node.value):
            raise InputError(
                f"{location}: YAML reads {node.value} as {yaml.safe_load(node.value)}. "
                "Put a name in quotes, or write the number plainly."
            )
        extents[node] = len(node.value) + 1, 0
        return extents[node]
    children = node.value
    if isinstance(node, yaml.MappingNode):
        _check_unique_keys(node, path)
        children = [child for pair in node.value for child in pair]
    child_extents = [_check_node(child, path, extents) for child in children]
    size = 1 + sum(size for size, _ in child_extents)
    depth = 1 + max((depth for _, depth in child_extents), default=0)
    if size > MAX_CONFIG_BYTES or depth > MAX_NESTING_DEPTH:
        raise InputError(
            f"{location}: its aliases (`*name`) expand to over 1 MB, or are nested more than "
            f"{MAX_NESTING_DEPTH} deep. Write the values out."
        )
    extents[node] = size, depth
    return extents[node]


def _check_unique_keys(mapping: yaml.MappingNode, path: Path) -> None:
    seen_keys = set()
    for key in (key for key, _ in mapping.value if isinstance(key, yaml.ScalarNode)):
        if key.value in seen_keys and key.value != "<<":
            line = key.start_mark.line + 1
            raise InputError(f"{path}, line {line}: '{key.value}' is given twice.")
        seen_keys.add(key.value)
