"""The references tell the present, and nothing that a snapshot promises has gone."""

import copy
import re
import shutil

import pytest
from checkout import REACH
from references import pages, promises
from references.shapes import places
from references.surface import Surface

SNAPSHOTS = ["rest.txt", "commands.txt", "settings.txt"]


@pytest.fixture(scope="module")
def surface():
    return Surface.of(REACH)


@pytest.fixture(scope="module")
def present(surface):
    return {path.name: lines for path, lines in promises.current(surface).items()}


def test_references_are_up_to_date(surface):
    stale = [path.name for path, text in pages.render(surface).items() if path.read_text("utf-8") != text]
    assert not stale, f"Rewrite them with: {pages.REWRITE}"


def test_links_in_the_references_lead_somewhere(surface):
    texts = {path.name: text for path, text in pages.render(surface).items()}
    anchors = [
        f"{name}#{re.sub(r'[^a-z0-9_ -]', '', heading.lower()).replace(' ', '-')}"
        for name, text in texts.items()
        for heading in re.findall(r"^#+ (.*)", text, re.MULTILINE)
    ]
    links = {
        (page or name) + anchor for name in texts for page, anchor in re.findall(r"\]\((.*?)(#.*?)\)", texts[name])
    }
    assert links
    assert [link for link in links if anchors.count(link) != 1] == []


@pytest.mark.parametrize("name", SNAPSHOTS)
def test_nothing_promised_is_gone(name, present):
    assert promises.broken(promises.FOLDER / name, present[name]) == [], "Users of an earlier release rely on these."


@pytest.mark.parametrize("name", SNAPSHOTS)
def test_everything_public_is_promised(name, present):
    new = sorted(present[name] - promises.promised(promises.FOLDER / name))
    assert not new, f"If these are to stay for good, add them with: {pages.REWRITE}"


def rest_type(surface, name):
    return surface.openapi["components"]["schemas"][name]


@pytest.mark.parametrize(
    ("kind", "path", "name"),
    [
        ("cases", "[].context", "Context"),
        ("cases", "[].context.decision", "Routing"),
        ("receptor", "(type=plan).operations[].limits", "PlanLimits"),
    ],
)
def test_settings_that_are_a_rest_type_have_its_keys(kind, path, name, surface):
    root = surface.schemas[kind]
    shape = next(place.shape for place in places(root, root) if place.path == path)
    assert shape["properties"].keys() == rest_type(surface, name)["properties"].keys()


def drop_flag(surface, name, flag):
    parameters = next(command for command in surface.commands if command.name == name).parameters
    parameters.remove(next(parameter for parameter in parameters if flag in parameter.flags))


REMOVALS = [
    ("rest.txt", "POST /v1/search", lambda it: it.openapi["paths"].pop("/v1/search")),
    ("rest.txt", "GET /v1/audit query tool", lambda it: it.openapi["paths"]["/v1/audit"]["get"].pop("parameters")),
    ("rest.txt", "GET /healthz 200", lambda it: it.openapi["paths"]["/healthz"]["get"]["responses"].pop("200")),
    (
        "rest.txt",
        "POST /v1/calls takes application/json context.scene",
        lambda it: rest_type(it, "Context")["properties"].pop("scene"),
    ),
    (
        "rest.txt",
        "POST /v1/calls 200 application/json status = success",
        lambda it: rest_type(it, "Status")["oneOf"].pop(0),
    ),
    (
        "rest.txt",
        "POST /v1/calls 200 application/json call_id is always there",
        lambda it: rest_type(it, "ActionResult")["required"].remove("call_id"),
    ),
    ("commands.txt", "reach demo", lambda it: it.commands.pop(1)),
    ("commands.txt", "reach call --dry-run", lambda it: drop_flag(it, "reach call", "--dry-run")),
    ("commands.txt", "reach init --source = sql", lambda it: drop_flag(it, "reach init", "--source")),
    ("settings.txt", "settings limits.depth", lambda it: it.schemas["settings"]["properties"].pop("limits")),
    (
        "settings.txt",
        "settings log_format = json",
        lambda it: it.schemas["settings"]["properties"]["log_format"]["enum"].remove("json"),
    ),
]


@pytest.mark.parametrize(("name", "promise", "remove"), REMOVALS, ids=[promise for _, promise, _ in REMOVALS])
def test_a_removal_is_noticed_even_after_a_rewrite(name, promise, remove, surface, tmp_path):
    later = copy.deepcopy(surface)
    # The receptors' schema is by far the largest, and no case touches it.
    del later.schemas["receptor"]
    remove(later)
    lines = promises.current(later)[promises.FOLDER / name]
    snapshot = shutil.copy(promises.FOLDER / name, tmp_path / name)
    promises.extend(snapshot, lines | {"something new"})
    assert promise in promises.broken(snapshot, lines)
    assert promises.promised(snapshot) >= promises.promised(promises.FOLDER / name) | {"something new"}
