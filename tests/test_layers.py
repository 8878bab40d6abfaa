"""Includes run one way, as docs/architecture.md has it."""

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


@pytest.mark.parametrize("folder", MAY_USE)
def test_a_folder_includes_only_what_lies_below_it(repo_root, folder):
    texts = [path.read_text() for path in (repo_root / folder).rglob("*.[ch]")]
    included = {name for text in texts for name in re.findall(r'#include "(\w+/.*)"', text)}
    assert included
    assert {name for name in included if not name.startswith((folder, *MAY_USE[folder]))} == set()
