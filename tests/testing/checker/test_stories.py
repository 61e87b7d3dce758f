"""What a failure prints, through the command and through the library."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from botharness.cli import main
from botharness.testing import Violation, check
from botharness.testing.checker.mutants import mutants

EXAMPLE = Path(__file__).parents[3] / "docs/examples/check_own_rules.py"
NO_LIMIT = next(mutant for mutant in mutants() if mutant.name == "liveness.has_free_slot is always true")


@pytest.fixture(scope="module")
def failed():
    with NO_LIMIT.applied():
        return CliRunner().invoke(main, ["check", "--quick"])


def test_the_quick_check_passes_and_says_what_it_covered():
    result = CliRunner().invoke(main, ["check", "--quick"], env={"COLUMNS": "120"})
    assert result.exit_code == 0, result.output
    assert re.search(r"Edges +\d+ of (\d+) reached by the searches, \1 with the stored traces +ok", result.output)
    assert re.search(r"two creates, limit 1, one crash.* states, depth \d+, exhausted +ok", result.output)


def test_a_violation_fails_the_command_with_its_steps(failed):
    assert failed.exit_code == 1
    assert "FAILED" in failed.output
    assert "Invariant 1: No admission" in failed.output
    assert "  2. The engine accepts the next delivery to ada.\n" in failed.output
    assert "       Assignment a2: starting\n" in failed.output


def test_the_diagram_has_only_statements_that_mermaid_knows(failed):
    head, *lines = re.search(r"```mermaid\n(.*?)\n```", failed.output, re.DOTALL)[1].splitlines()
    assert head == "sequenceDiagram"
    assert "    P1->>P0: send_dm" in lines
    for line in lines:
        assert re.fullmatch(r"    (participant P\d+ as |(Note over P\d+|P\d+--?>>P\d+): )([^;#<>]|#\d+;)+", line)


def test_the_printed_test_fails_until_the_fault_is_fixed(failed):
    printed = {}
    exec(failed.output[failed.output.index("from botharness.testing") :], printed)
    with NO_LIMIT.applied(), pytest.raises(Violation, match="Invariant 1"):
        printed["test_trace_breaks_no_invariant"]()
    printed["test_trace_breaks_no_invariant"]()


def test_a_verdict_raises_its_explanation():
    with NO_LIMIT.applied(), pytest.raises(AssertionError, match="sequenceDiagram"):
        check(quick=True).require()


def test_the_example_passes_under_its_policy_and_fails_without_it():
    said = subprocess.run([sys.executable, EXAMPLE], capture_output=True, text=True, check=True).stdout
    assert "exhausted: True, failure: None" in said
    assert "progress_never_waits_for_a_digest\nBroken: a1.1 waits for a digest" in said
    assert "], model=Careless)" in said
