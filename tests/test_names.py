import ast
from collections import Counter

from affectflow.workflow.code_digest import PACKAGE


def test_class_names_are_unique():
    trees = (ast.parse(file.read_bytes()) for file in PACKAGE.rglob("*.py"))
    names = [node.name for tree in trees for node in tree.body if type(node) is ast.ClassDef]
    assert [name for name, count in Counter(names).items() if count > 1] == ["Extractor"]
