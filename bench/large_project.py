"""Projects with many tools and rules, in which the tool that is called stays the same."""

from contextlib import AbstractContextManager
from pathlib import Path

from bench.project import GET_ORDER, PLACE_ORDER, Keys, Project
from bench.server import Server

TOOLS_PER_RECEPTOR = 10
# None holds for the benchmark's calls, so each is evaluated every time.
RULES_OF_READ: list[Keys] = [
    {"when": "args.number.startsWith('INTERNAL')", "deny": "Internal orders are not shown."},
    {"when": "size(args.number) > 40", "deny": "No order has so long a number."},
    {"when": "!('sales' in caller.roles)", "deny": "Only sales may see orders."},
]


def start(reach: Path, project: Project, tools: int, rules: int) -> AbstractContextManager[Server]:
    """Half of the other rules go on other operations, and half in the settings, with a pattern for another receptor."""
    others = tools - 2
    spare = range(rules - len(RULES_OF_READ))
    rules_by_tool: list[list[Keys]] = [[] for _ in range(others)]
    for number in spare[::2]:
        rules_by_tool[number // 2 * others // len(spare[::2])].append(_rule(number))
    operations = [_operation(number, its_rules) for number, its_rules in enumerate(rules_by_tool)]

    project.write_receptor("shop", [{**GET_ORDER, "rules": RULES_OF_READ}, PLACE_ORDER])
    names = []
    for first in range(0, others, TOOLS_PER_RECEPTOR):
        names.append(f"system{first // TOOLS_PER_RECEPTOR}")
        project.write_receptor(names[-1], operations[first : first + TOOLS_PER_RECEPTOR])
    shared = [{**_rule(number), "tools": [f"{names[number // 2 % len(names)]}__*"]} for number in spare[1::2]]
    return project.start(reach, rules=shared)


def _operation(number: int, rules: list[Keys]) -> Keys:
    properties = {"id": {"type": "string"}, "limit": {"type": "integer", "maximum": 1000 + number}}
    return {
        "id": f"list_entries_{number}",
        "description": f"List the entries of an account in ledger {number}, newest first.",
        "method": "GET",
        "path": f"/ledgers/{number}/accounts/{{id}}",
        "parameters": {"type": "object", "required": ["id", "limit"], "properties": properties},
        "rules": rules,
    }


def _rule(number: int) -> Keys:
    return {"when": f"args.limit > {100 + number}", "deny": f"Ask for at most {100 + number} entries."}
