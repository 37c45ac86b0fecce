import pytest

from affectflow.errors import InputError
from affectflow.workflow.yaml_files import check_config_file


def nest_aliases(template, depth):
    lines = [f"a{n + 1}: &a{n + 1} {template.format(f'*a{n}')}" for n in range(depth)]
    return "\n".join(["a0: &a0 {x: 1}", *lines]).encode()


def test_ordinary_aliases_are_accepted(tmp_path):
    (tmp_path / "my.yaml").write_bytes(nest_aliases("{{<<: {0}, y: {0}}}", 5))
    check_config_file(tmp_path / "my.yaml")


@pytest.mark.parametrize(
    "content, cause",
    [
        ("a: 1\n# données\n".encode("cp1252"), "line 2: is not UTF-8"),
        ("a: 1".encode("utf-16"), "not UTF-8"),
        (b"a: " + b"[" * 3000 + b"]" * 3000, "nested"),
        (b'{"a": ' * 3000 + b"1" + b"}" * 3000, "nested"),
        (b"a:\n\tb: 1", "(?s)not valid YAML.*line 2"),
        (nest_aliases("[{0}, {0}, {0}]", 20), "aliases"),
        (nest_aliases("{{<<: [{0}, {0}, {0}]}}", 20), "aliases"),
        (nest_aliases("[{0}]", 60), "aliases"),
        (b"a: &a [*a]", "aliases"),
    ],
    ids=range(9),
)
def test_a_config_that_cannot_be_read_is_named_with_the_cause(tmp_path, content, cause):
    (tmp_path / "my.yaml").write_bytes(content)
    with pytest.raises(InputError, match=cause) as raised:
        check_config_file(tmp_path / "my.yaml")
    assert "my.yaml" in str(raised.value)


def test_json_with_tabs_and_yaml_with_a_bom_are_read(tmp_path):
    for text in ('{\n\t"a": 1,\n\t"a": 2\n}', "\ufeffa: 1\na: 2"):
        (tmp_path / "my.yaml").write_text(text, encoding="utf-8")
        with pytest.raises(InputError, match="'a' is given twice"):
            check_config_file(tmp_path / "my.yaml")
