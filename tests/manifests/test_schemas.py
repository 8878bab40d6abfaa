"""The JSON Schemas take all that the parsers take, and refuse what those refuse for its form."""

import json
import re

import jsonschema
import pytest
from support.documents import GRAPH, MANIFEST, spoiled

FORM = re.compile(
    r"unknown key|must be (a string|a list|an object|true or|a number or|a number, a word)"
    r"|must not be|needs \"\w+\", a|may hold only"
)


@pytest.fixture(scope="module")
def schemas(repo_root):
    loaded = {p.stem: json.loads(p.read_text()) for p in (repo_root / "schemas").iterdir()}
    for schema in loaded.values():
        jsonschema.Draft202012Validator.check_schema(schema)
    return {name: jsonschema.Draft202012Validator(schema) for name, schema in loaded.items()}


def disagreements(schema, document, refusal):
    assert schema.is_valid(document) and not refusal(document)
    found = []
    for change, variant in spoiled(document):
        said = refusal(variant)
        if (not said or FORM.search(said)) and schema.is_valid(variant) == bool(said):
            found.append((change, said or "the parser takes it"))
    return found


def test_the_manifest_schema_agrees_with_the_parser(project, schemas):
    def refusal(manifest):
        project.write("sn-build.json", manifest)
        result = project.run("list", code=None)
        assert result.returncode in (0, 2)
        return result.stderr

    assert disagreements(schemas["manifest"], MANIFEST, refusal) == []


def test_the_graph_schema_agrees_with_the_parser_but_leaves_ops_open(project, schemas):
    def refusal(graph):
        project.write("g.json", graph)
        result = project.run("--splat", env={"SN_NVRTC": "/nowhere"}, code=None)
        assert result.returncode in (0, 1, 2)
        return "" if not result.returncode or "needs NVRTC" in result.stderr else result.stderr

    project.manifest({"m": {"graph": "g.json"}}, matrix={"dtype": "fp16", "arch": "sm_80"})
    assert {path for (path, _), _ in disagreements(schemas["graph"], GRAPH, refusal)} == {
        # An op's attributes.
        ("blocks", "dense", "nodes", 0),
        ("functions", "count", "nodes", 0),
        # A call's keys are its block's parameters.
        ("blocks", "dense", "parameters"),
        ("blocks", "dense", "parameters", 0),
        ("nodes", 0, "nodes", 0, "with"),
        # The parser reads neither a block nor a choice that is not used.
        ("blocks",),
        ("config", "act", "only"),
    }


def test_what_is_shipped_fits_the_schemas(repo_root, schemas):
    graphs = list(repo_root.glob("manifests/graphs/*.json"))
    manifests = list(repo_root.glob("examples/*/sn-build.json"))
    assert graphs and manifests
    for name, paths in (("graph", graphs), ("manifest", manifests)):
        for path in paths:
            schemas[name].validate(json.loads(path.read_text()))
