"""The schemas take the YAML that the project shows and writes, and notice what a person gets wrong."""

import re
import shutil
import sqlite3
import subprocess
import sys
import textwrap
from contextlib import closing

import pytest
from checkout import PATIENCE, REACH, ROOT
from jsonschema import Draft7Validator
from jsonschema.exceptions import best_match
from references.surface import KINDS, schema
from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError, SafeConstructor

VALIDATORS = {kind: Draft7Validator(schema(REACH, kind)) for kind in KINDS}
EXAMPLES = ROOT / "examples"

RECEPTOR = {"id": "shop", "type": "http", "base_url": "https://shop.example.com", "operations": []}
OPERATION = {"id": "list_orders", "method": "GET", "path": "/orders"}

# What marks a sample as another program's YAML.
FOREIGN_KEYS = {"openapi", "services", "apiVersion", "scrape_configs"}


class DatesAsText(SafeConstructor):
    """As the gateway and editors read them."""


DatesAsText.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def parse(text):
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = DatesAsText
    return yaml.load(text)


def fault(kind, content):
    error = best_match(VALIDATORS[kind].iter_errors(content))
    return error and f"{error.json_path}: {error.message}"


def faults_in_project(folder):
    files = [("settings", folder / "reach.yaml")]
    files += [("receptor", path) for path in folder.glob("receptors/*.y*ml")]
    files += [("cases", path) for path in folder.glob("cases/*.y*ml")]
    assert len(files) > 1
    return [(path.name, found) for kind, path in files if (found := fault(kind, parse(path.read_text("utf-8"))))]


def samples():
    for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *EXAMPLES.glob("*.md")]):
        blocks = re.findall(r"^ *```yaml\n(.*?)^ *```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)
        for number, block in enumerate(blocks, 1):
            yield from (
                pytest.param(content, id=f"{page.relative_to(ROOT)}:{number}")
                for content in alternatives(textwrap.dedent(block))
                if not (isinstance(content, dict) and content.keys() & FOREIGN_KEYS)
            )


def alternatives(block):
    """A sample that repeats a key shows one way to write it on each line."""
    try:
        return [parse(block)]
    except DuplicateKeyError:
        return [parse(line) for line in block.splitlines()]


def readings(sample):
    """The whole files of which a sample may be a part."""
    if isinstance(sample, list):
        return [("cases", sample), ("receptor", RECEPTOR | {"operations": [OPERATION | item for item in sample]})]
    return [
        ("settings", {"version": 1} | sample),
        ("receptor", sample if "type" in sample else RECEPTOR | sample),
        ("receptor", RECEPTOR | {"operations": [OPERATION | sample]}),
    ]


@pytest.mark.parametrize("settings", sorted(EXAMPLES.rglob("reach.yaml")), ids=lambda path: path.parent.name)
def test_example_is_valid(settings):
    assert faults_in_project(settings.parent) == []


@pytest.mark.parametrize("sample", list(samples()))
def test_sample_in_the_docs_is_valid(sample):
    assert None in [fault(kind, content) for kind, content in readings(sample)]


@pytest.mark.parametrize(
    ("source", "spec"),
    [
        ("openapi", ROOT / "crates/agent-reach/src/demo/openapi.yaml"),
        ("graphql", EXAMPLES / "graphql/receptors/shop/schema.graphql"),
        ("grpc", EXAMPLES / "grpc/stock.proto"),
        ("sql", "shop.db"),
        ("process", f"{sys.executable} tools/quote.py"),
        ("mcp", f"{sys.executable} {EXAMPLES / 'mcp/server.py'}"),
    ],
    ids=["openapi", "graphql", "grpc", "sql", "process", "mcp"],
)
def test_what_init_writes_is_valid(source, spec, tmp_path):
    shutil.copytree(EXAMPLES / "process/tools", tmp_path / "tools")
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.executescript((EXAMPLES / "sql/shop.sql").read_text("utf-8"))
    upstream = ["--base-url", "http://127.0.0.1:8080"] if source in ["openapi", "graphql", "grpc"] else []
    command = [REACH, "init", "--source", source, "--spec", spec, "--name", "shop", *upstream]
    done = subprocess.run(command, cwd=tmp_path, env={}, capture_output=True, text=True, timeout=PATIENCE, check=False)
    assert done.returncode == 0, done.stderr
    assert faults_in_project(tmp_path) == []


HTTP = "{ id: shop, type: http, base_url: 'https://shop.example.com', operations: [], %s }"


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("settings", "{ version: 1, x-roles: &all [support], agents: { bot: { roles: *all } } }"),
        ("settings", "{ version: 1, agents: , limits: , sinks: , roles: { support: { allow: 'shop__*' } } }"),
        ("settings", "{ version: 1, sinks: { type: log }, stop_timeout: 1m 30s, limits: { request: 1024 } }"),
        ("receptor", HTTP % "x-notes: anything, versions: { next: { retry: , auth: { token: { env: NEXT } } } }"),
        ("cases", "{ as: bot, tool: shop__list_orders, expect: run }"),
        ("cases", ""),
    ],
)
def test_short_forms_are_valid(kind, text):
    assert fault(kind, parse(text)) is None


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("settings", "{ listen: '127.0.0.1:7800' }"),
        ("settings", "{ version: 1, limits: { x-notes: 1 } }"),
        ("settings", "{ version: 1, limits: { request: 4 MB } }"),
        ("settings", "{ version: 1, stop_timeout: 30 }"),
        ("settings", "{ version: 1, store: { secret: url } }"),
        ("settings", "{ version: 1, agents: { bot: { key: written-out } } }"),
        ("settings", "{ version: 1, people: { lead: { may: name_users } } }"),
        ("settings", "{ version: 1, rules: { when: 'true', allow: true, deny: Never. } }"),
        ("receptor", HTTP % "max_rows: 10"),
        ("receptor", HTTP % "level: write"),
        ("receptor", HTTP % "auth: { type: bearer, token: { env: A, file: b } }"),
        ("receptor", HTTP % "versions: { next: { base_uri: 'https://next.example.com' } }"),
        ("receptor", HTTP % "versions: { next: { enabled: false } }"),
        ("receptor", "{ id: notes, type: mcp, command: [notes], base_url: 'https://notes.example.com' }"),
        ("receptor", "{ id: a__b, type: openapi, spec: shop/openapi.json }"),
        ("cases", "[{ as: bot, tool: shop__list_orders, expect: allow }]"),
    ],
)
def test_mistakes_are_invalid(kind, text):
    assert fault(kind, parse(text))
