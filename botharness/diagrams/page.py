"""The Markdown page that shows every machine with its whole table, and the three graphs that they serve."""

import inspect
import sys
from collections.abc import Container, Iterable, Iterator

from ..machines import MACHINES, Edge, Lifecycle, Refusal, Rule
from .mermaid import to_mermaid
from .picture import GENERATED, conditions, picture_of

_LEGEND = """\
| In a picture | Means |
|---|---|
| a green state; a grey one with a heavy outline | the first state; a final one |
| `trigger [guard]` | the edge is taken if the guard holds, and no rule above it in the table applies |
| `a; b, c [guard]` | three edges that share an arrow; the guard is on `b` and `c` |
| `trigger` with no guard | it is taken unless a guarded rule for that trigger applies |
| a yellow tag | edges from each of the states that it lists, to the state that it points at |
| `↻ trigger` in a state | an edge that acts, and keeps the state |

Refusals and no-ops are only in the tables. For a state and a trigger, the first rule that applies is taken."""

_THREE_GRAPHS = """\
## The three graphs

A Channel is where people and bots meet, a PersonaBot is who acts, and a Session is where an agent runs.
Each has a graph of its own, and an edge in one says nothing about the other two.

### Who talks to whom

All talk goes through a DM or a Channel. Two bots talk as peers: neither is the other's subagent.

```mermaid
flowchart LR
    sam([Human]) <--> kim([Human])
    sam <--> ada[PersonaBot]
    kim <--> bea[PersonaBot]
    ada <--> bea
```

### What a bot owns

Each of these Sessions is a root. An Assignment belongs to the bot, so it outlives any turn of the Orchestrator.

```mermaid
flowchart TB
    bot[PersonaBot] -->|one| orchestrator(Orchestrator Session)
    bot -->|any number| assignment(Assignment Session)
    bot -->|one| directory[(Assignment Directory)]
    bot -.->|at most one| memory[(Memory Repository)]
```

### Who delegates to whom

Delegation happens in the engine, within one Assignment. A subagent is never a row of the Directory.

```mermaid
flowchart LR
    subgraph assignment [Assignment Session]
        direction LR
        agent(Main agent) --> subagent(Subagent Session) --> nested(Nested Subagent Session)
    end
```"""


def page(machines: Iterable[Lifecycle], with_svg: Container[str]) -> str:
    """Graphviz lays a machine out better than Mermaid does, so its SVG comes first where there is one."""
    sections = {machine.name: "\n\n".join(_section(machine, machine.name in with_svg)) for machine in machines}
    if not sections.keys().isdisjoint(MACHINES):
        sections["the three graphs"] = _THREE_GRAPHS
    contents = " · ".join(f"[{name}](#{name.replace(' ', '-')})" for name in sections)
    blocks = [f"<!-- {GENERATED} -->", "# The machines", contents, _LEGEND, *sections.values()]
    return "\n\n".join(blocks) + "\n"


def summary_of(machine: Lifecycle) -> str:
    """What a machine is: the docstring of its row class, or of the file that has its table and its Protocol."""
    model = machine.model
    if model is None:
        return ""
    return inspect.cleandoc((model if hasattr(model, "lifecycle") else sys.modules[model.__module__]).__doc__ or "")


def _section(machine: Lifecycle, has_svg: bool) -> Iterator[str]:
    name = machine.name
    yield f"## {name}"
    if about := summary_of(machine):
        yield about
    mermaid = f"```mermaid\n{to_mermaid(picture_of(machine))}```"
    if has_svg:
        yield f"![The {name} machine]({name}.svg)"
        yield from ("<details><summary>The same in Mermaid</summary>", mermaid, "</details>")
    else:
        yield mermaid
    yield f"<details><summary>All {len(machine.rules)} rules, and what the guards ask</summary>"
    yield _table(("Trigger", "In", "If", "Outcome", "Actions"), (_row(machine, rule) for rule in machine.rules))
    if machine.guards and machine.model:
        questions = ((f"`{guard}`", inspect.getdoc(getattr(machine.model, guard)) or "") for guard in machine.guards)
        yield _table(("Guard", "Asks"), questions)
    yield "</details>"
    yield f"Sources: [DOT]({name}.dot), [Mermaid]({name}.mmd)."


def _row(machine: Lifecycle, rule: Rule) -> tuple[str, ...]:
    outcome, actions = "nothing happens", ""
    if isinstance(rule, Edge):
        outcome, actions = f"→ **{rule.dest}**" if rule.dest else "stays", ", ".join(machine.actions_of(rule))
    elif isinstance(rule, Refusal):
        outcome = f"refused: `{rule.code}`"
    sources = "any state" if set(rule.sources) == set(machine.states) else ", ".join(rule.sources)
    triggers = ", ".join(f"{trigger} (a timer)" if trigger in machine.timers else trigger for trigger in rule.triggers)
    return triggers, sources, " and ".join(conditions(rule)), outcome, actions


def _table(head: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [head, ("---",) * len(head), *rows]
    return "\n".join(f"| {' | '.join(map(_cell, line))} |" for line in lines)


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", r"\|")
