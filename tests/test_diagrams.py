"""The diagrams show all that the machines do, and cannot drift from them."""

import contextlib
import itertools
import re
from enum import StrEnum
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from botharness import Host, LocalEngine, Refused, Transition
from botharness.cli import main
from botharness.diagrams import picture_of, stale_diagrams, to_dot, to_mermaid, to_svg, write_diagrams
from botharness.machines import MACHINES, Edge, Ignore, Lifecycle
from botharness.tools import Reply
from tests.programs import require

ROOT = Path(__file__).parents[1]
every_machine = pytest.mark.parametrize("machine", MACHINES.values(), ids=MACHINES)


class Door(StrEnum):
    SHUT = "shut"
    AJAR = "ajar"
    OPEN = "open"
    BROKEN = "broken"
    GONE = "gone"


class DoorModel:
    def has_key(self, cue):
        """Is there a key | a card?"""

    def is_stuck(self, cue): ...


def door(*first):
    rules = [
        *first,
        Edge(("push", "kick"), "shut", "ajar", when="has_key", unless="is_stuck"),
        Edge("push", "ajar", "open"),
        Edge("push", "ajar", "broken"),
        Edge("knock", "shut", None),
        Edge("remove", ("shut", "ajar", "open"), "gone"),
        Ignore(("push", "kick", "knock", "remove"), Door),
    ]
    return Lifecycle("door", states=Door, initial=Door.SHUT, final="gone", model=DoorModel, rules=rules)


@pytest.fixture
def no_graphviz(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))


def names(paths):
    return [path.name for path in paths]


def command(*arguments):
    return CliRunner().invoke(main, ["diagrams", *map(str, arguments)], catch_exceptions=False)


def edges_taken(machine):
    """Every edge that the running machine takes, under every outcome of its guards."""
    taken = set()
    for state, trigger in itertools.product(machine.states, machine.triggers):
        guards = sorted({guard for rule in machine.rules_for(state, trigger) for guard in rule.guards})
        for answers in itertools.product((False, True), repeat=len(guards)):
            model = SimpleNamespace(state=state, refusal=lambda rule, trigger: Refused(rule.code, ""))
            model.record = lambda trigger, source, _, model=model: taken.add((source, trigger, model.state))
            for name, answer in [*zip(guards, answers, strict=True), *((action, None) for action in machine.actions)]:
                setattr(model, name, lambda *payload, answer=answer: answer)
            with contextlib.suppress(Refused):
                machine.fire(model, trigger)
    return taken


@every_machine
def test_a_picture_shows_each_edge_that_the_machine_takes_once_and_no_other(machine):
    shown = []
    for arrow in picture_of(machine).arrows:
        triggers = {move.trigger for move in arrow.moves}
        assert triggers <= set(re.findall(r"\w+", " ".join(arrow.label)))
        shown += itertools.product([node.state for node in arrow.sources], triggers, [arrow.dest.state])
    assert sorted(shown) == sorted(edges_taken(machine))


def test_edges_are_merged_folded_and_listed_and_a_hidden_rule_is_left_out():
    picture = picture_of(door())
    assert {arrow.id: " ".join(arrow.label) for arrow in picture.drawn} == {
        "door-shut--ajar": "push, kick [has_key and not is_stuck]",
        "door-ajar--open": "push",
    }
    (folded,) = picture.tag(picture.nodes[-1])
    assert (folded.id, folded.label, folded.origin) == (
        "door-shut_ajar_open--gone",
        ("remove",),
        ("from shut, ajar, open",),
    )
    assert picture.loop(picture.nodes[0]).label == ("knock",)


@pytest.mark.parametrize(
    ("guards", "label"),
    [
        ([{"when": "has_key"}, {"when": "is_stuck"}], "kick [has_key or is_stuck]"),
        ([{"when": ("has_key", "is_stuck")}, {"when": "has_key"}], "kick [has_key]"),
        ([{"when": "has_key"}, {"unless": "has_key"}], "kick"),
        (
            [{"when": ("has_key", "is_stuck")}, {"unless": "has_key"}],
            "kick [(has_key and is_stuck) or not has_key]",
        ),
    ],
)
def test_rules_with_one_outcome_share_their_simplest_guard(guards, label):
    picture = picture_of(door(*(Edge("kick", "open", "broken", **each) for each in guards)))
    assert " ".join(picture.arrow_for("open", "kick", "broken").label) == label


@every_machine
def test_no_line_of_a_label_parts_a_word_of_logic_from_its_guard(machine):
    ends = {line.split()[-1].lstrip("[(") for arrow in picture_of(machine).arrows for line in arrow.label}
    assert not ends & {"and", "or", "not"}


@every_machine
def test_both_formats_have_every_guard_of_every_arrow(machine):
    picture = picture_of(machine)
    words = {word for arrow in picture.arrows for move in arrow.moves for word in re.findall(r"\w+", move.guard)}
    for text in (to_dot(picture), to_mermaid(picture)):
        assert words <= set(re.findall(r"\w+", text))


@every_machine
def test_the_svg_has_one_element_for_each_state_and_arrow(machine):
    require("dot")
    picture = picture_of(machine)
    ids = [element.get("id") for element in ElementTree.fromstring(to_svg(picture)).iter() if element.get("id")]
    tags = [node.tag_id + part for node in picture.nodes if picture.tag(node) for part in ("", "-line")]
    assert sorted(ids) == sorted([picture.name, *tags, *(each.id for each in picture.nodes + picture.arrows)])


async def test_each_transition_of_a_real_run_has_its_arrow(tmp_path):
    async def orchestrator(turn):
        await turn.call(Reply(to=turn.items[0].id, text="Hello."))

    async with Host.open(tmp_path, engine=LocalEngine(orchestrator=orchestrator, assignment=orchestrator)) as host:
        await host.add_bot("ada")
        await host.wait_reply(await host.send_dm("ada", "Hello?", sender="sam"))
    moves = [line async for line in host.watch(0) if isinstance(line, Transition)]
    lit = {picture_of(move.machine).arrow_for(move.source, move.trigger, move.dest).id for move in moves}
    assert {"orchestrator-idle--starting", "admission-observed--handled"} <= lit


def test_an_unknown_machine_is_refused_with_the_known_ones():
    with pytest.raises(Refused, match=r"no machine 'asks'.*liveness, ask"):
        picture_of("asks")


def test_the_committed_diagrams_match_the_machines():
    assert names(stale_diagrams(ROOT / "diagrams")) == [], "run `botharness diagrams`"


def test_the_page_has_every_rule_of_its_own_machines(tmp_path, no_graphviz):
    assert names(write_diagrams(tmp_path, machines=[door()])) == ["README.md", "door.dot", "door.mmd"]
    page = (tmp_path / "README.md").read_text("utf-8")
    assert "| push, kick | shut | has_key and not is_stuck | → **ajar** |  |" in page
    assert "| push, kick, knock, remove | any state |  | nothing happens |  |" in page
    assert r"| `has_key` | Is there a key \| a card? |" in page
    assert page.count("```mermaid") == 1
    assert ".svg" not in page


def test_a_changed_rule_is_drift_in_every_file_even_without_graphviz(tmp_path, monkeypatch):
    require("dot")
    write_diagrams(tmp_path, machines=[door()])
    changed = [door(Edge("kick", "open", "broken"))]
    monkeypatch.setenv("PATH", str(tmp_path))
    assert stale_diagrams(tmp_path, machines=[door()]) == []
    assert names(stale_diagrams(tmp_path, machines=changed)) == ["README.md", "door.dot", "door.mmd", "door.svg"]
    write_diagrams(tmp_path, machines=changed)
    assert names(stale_diagrams(tmp_path, machines=changed)) == ["door.svg"]


def test_another_graphviz_version_and_windows_line_ends_are_not_drift(tmp_path):
    require("dot")
    for path in write_diagrams(tmp_path, machines=[door()]):
        path.write_bytes(path.read_bytes().replace(b"<svg ", b"<svg  ").replace(b"\n", b"\r\n"))
    assert write_diagrams(tmp_path, machines=[door()]) == []


def test_a_machine_that_is_gone_takes_only_its_own_files_along(tmp_path, no_graphviz):
    write_diagrams(tmp_path, machines=[door()])
    (tmp_path / "mine.dot").write_text("digraph {}")
    write_diagrams(tmp_path, machines=[])
    assert sorted(names(tmp_path.iterdir())) == ["README.md", "mine.dot"]


def test_a_users_readme_is_never_replaced(tmp_path):
    (tmp_path / "README.md").write_text("# Mine")
    result = command(tmp_path)
    assert result.exit_code == 1
    assert "README.md" in result.output and "file-in-the-way" in result.output
    assert [path.read_text() for path in tmp_path.iterdir()] == ["# Mine"]


def test_check_names_the_drift_and_writes_nothing(tmp_path, no_graphviz):
    folder = tmp_path / "new" / "diagrams"
    assert command(folder, "--check").exit_code == 1
    assert not folder.exists()
    assert command(folder).exit_code == command(folder, "--check").exit_code == 0
    (folder / "ask.dot").unlink()
    result = command(folder, "--check")
    assert result.exit_code == 1
    assert ": ask.dot. " in result.output


def test_a_folder_that_cannot_be_made_is_named(tmp_path, no_graphviz):
    (tmp_path / "file").touch()
    result = command(tmp_path / "file" / "diagrams")
    assert result.exit_code == 1
    assert "Not a directory" in result.output


def test_svg_without_graphviz_says_what_to_install(no_graphviz):
    with pytest.raises(Refused, match="Install Graphviz"):
        to_svg(picture_of("ask"))
