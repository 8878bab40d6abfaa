"""Includes run one way, as docs/architecture.md has it."""

import graphlib
import re

import pytest

MAY_USE = {
    "runtime/base": (),
    "runtime": (),
    "manifests": ("runtime/",),
    "cache": ("runtime/base/",),
    "builders": ("runtime/", "manifests/", "cache/"),
    "python": ("runtime/", "manifests/"),
}
# The table of ops includes the list of its rows, which include it for their type.
TABLES = {("runtime/graph/op", "runtime/graph/ops/rules")}


@pytest.mark.parametrize("folder", MAY_USE)
def test_a_folder_includes_only_what_lies_below_it(repo_root, folder):
    texts = [path.read_text() for path in (repo_root / folder).rglob("*.[ch]")]
    included = {name for text in texts for name in re.findall(r'#include "(\w+/.*)"', text)}
    assert included
    assert {name for name in included if not name.startswith((folder, *MAY_USE[folder]))} == set()


def test_no_modules_include_each_other_in_a_cycle(repo_root):
    """A module is a .c file and the header of its name."""
    edges = {
        (str(path.relative_to(repo_root).with_suffix("")), name)
        for folder in {*MAY_USE, "cli", "bench", "tests"}
        for path in (repo_root / folder).rglob("*.[ch]")
        for name in re.findall(r'#include "(.*)\.h"', path.read_text())
    }
    assert edges >= TABLES
    order = graphlib.TopologicalSorter()
    for module, used in edges - TABLES:
        if module != used:
            order.add(module, used)
    order.prepare()  # raises CycleError, which lists the modules
