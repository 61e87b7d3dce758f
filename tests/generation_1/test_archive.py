"""What the archive holds, by plain SQL on an untouched copy. The names are Generation 1's, whatever they are now."""

import json
import re
import tarfile

import pytest

from . import kept

TABLES = {
    "botharness.db": """
        accounts admissions allowed asks assignments audit bot_members bots calls chains channel_rates conversations
        early_revisions events grants human_members idempotency_keys intents journal memories orchestrators outbox
        personas refused_work replies_to_bots service_grants sessions settings strangers subagents tokens wake_overrides
    """,
    "sessions.db": "deliveries log owner queue states",
}
VALUES = {
    "admissions.state": """
        pending delivering observed retrying deferred needs-repair halted handled ignored coalesced
    """,
    "admissions.lane": "turn step recovery digest held backoff silent unwoken deferred capacity in-turn repair halted",
    "admissions.source": "dm mention channel system progress report ask notice",
    "asks.state": "open answering answered superseded withdrawn",
    "assignments.state": "starting running idle error stopping stopped",
    "intents.state": "pending sending accepted entered stranded refused uncertain superseded",
    "intents.primitive": "followup steer inject",
    "orchestrators.state": "idle starting in-step between-steps aborting retired",
    "outbox.state": "pending in-flight accepted failed unknown-outcome cancelled",
    "events.kind": "message revision request report ask notice undelivered",
    "conversations.kind": "dm peers channel chat system",
    "allowed.kind": "sender chat",
}
ROWS = {
    "an item recalled for capacity": "admissions WHERE recalled AND promised AND state = 'pending'",
    "an item deferred too often for a slot": "admissions WHERE passes > 3 AND lane = 'deferred'",
    "an item halted before its turn": "admissions WHERE state = 'halted' AND fresh",
    "an item halted by its turn": "admissions WHERE state = 'halted' AND has_calls",
    "an edited item": "admissions WHERE revision AND lane = 'step'",
    "an item that stands for another": "admissions WHERE repeats > 1 AND unit AND lane = 'digest'",
    "an item that was cut off before": "admissions WHERE crashes AND has_calls AND lane = 'in-turn'",
    "a pending item that has been in a turn": "admissions WHERE state = 'pending' AND NOT fresh AND NOT recalled",
    "a call of an open turn": "calls WHERE NOT kept AND tool = 'create_assignment'",
    "a Memory call of an open turn": "calls WHERE NOT kept AND tool = 'memory_write'",
    "a kept call": "calls WHERE kept AND tool = 'reply'",
    "a chain that has used its budget": "chains WHERE requests = 200",
    "a chain that a Human has let go on": "chains WHERE forgiven_hops",
    "a failed answer": "asks WHERE state = 'open' AND failure AND human_response",
    "a removed bot": "bots WHERE removed",
    "a recovery turn": "orchestrators WHERE recovery AND state = 'in-step'",
    "a renewal to come": "orchestrators WHERE expired",
    "a renewed Orchestrator": "sessions WHERE role = 'orchestrator' GROUP BY bot HAVING count() > 1",
    "a Session with every option": "sessions WHERE workspace AND source AND model || dependencies || memory NOT NULL",
    "a Continuity Key": "assignments WHERE held_key NOT NULL",
    "a grant in force": "grants WHERE NOT revoked",
    "a revoked grant": "grants WHERE revoked",
    "a Service Grant in force": "service_grants WHERE NOT revoked",
    "a revoked Service Grant": "service_grants WHERE revoked",
    "a frozen persona": "personas WHERE text NOT NULL",
    "a frozen lack of one": "personas WHERE text IS NULL",
    "a thread": "events WHERE thread NOT NULL",
    "a spilled report": "events WHERE kind = 'report' AND length(CAST(text AS BLOB)) > 2048",
    "an attachment": "events WHERE detail ->> '$.attachments[0]' NOT NULL",
    "an early edit": "early_revisions WHERE kind = 'edit'",
    "the key of a pruned message": "idempotency_keys WHERE event NOT IN (SELECT id FROM events)",
    "a refusal": "audit WHERE code NOT NULL",
    "a running subagent": "subagents WHERE running",
    "a send that backs off": "outbox WHERE due_at AND NOT sent AND NOT doubted",
    "a send that is half done": "outbox WHERE sent AND state = 'pending'",
    "a send in doubt": "outbox WHERE doubted AND state = 'pending'",
    "a send that a Human has approved": "outbox WHERE approved AND state = 'pending'",
    "a send under a Service Grant": "outbox WHERE service_grant AND state = 'pending'",
}


@pytest.mark.parametrize("folder", ["team", "team-backup", "dsh", "dsh-backup"])
@pytest.mark.parametrize("name", TABLES)
def test_each_database_is_generation_1(untouched, folder, name):
    assert kept.column(untouched / folder / name, "PRAGMA user_version") == [1]
    assert kept.column(untouched / folder / name, "PRAGMA integrity_check") == ["ok"]


@pytest.mark.parametrize("name", TABLES)
def test_the_crash_left_commits_in_the_wal(untouched, name):
    assert (untouched / "team" / f"{name}-wal").stat().st_size > 0


@pytest.mark.parametrize("folder", ["team", "team-backup"])
@pytest.mark.parametrize("name", TABLES)
def test_every_table_has_rows(untouched, folder, name):
    *_, rows = kept.contents(untouched / folder / name)
    assert sorted(rows) == TABLES[name].split()
    assert [table for table in rows if not rows[table]] == []


@pytest.mark.parametrize("place", VALUES)
def test_every_state_lane_and_kind_is_stored(untouched, place):
    table, column = place.split(".")
    stored = kept.column(untouched / "team/botharness.db", f"SELECT {column} FROM {table} WHERE {column} NOT NULL")
    assert set(stored) == set(VALUES[place].split())


@pytest.mark.parametrize("thing", ROWS)
def test_each_special_case_is_stored(untouched, thing):
    assert kept.sql(untouched / "team/botharness.db", f"SELECT 1 FROM {ROWS[thing]}")


def test_the_session_log_has_queued_deliveries_and_models_histories(untouched):
    path = untouched / "team/sessions.db"
    assert set(kept.column(path, "SELECT body ->> 'primitive' FROM queue")) == {"followup", "steer", "inject"}
    kinds = {"input", "turn-ended", "tool", "model-message", "model-recap", "subagent-message"}
    assert set(kept.column(path, "SELECT kind FROM log")) >= kinds


@pytest.mark.parametrize("folder", ["dsh", "dsh-backup"])
def test_dsh_has_the_histories_of_three_sessions_and_two_subagents(untouched, folder):
    headers = [json.loads(path.read_bytes().splitlines()[0]) for path in (untouched / folder).rglob("*.jsonl")]
    assert sorted("parentSession" in header for header in headers) == [False, False, False, True, True]


def test_it_names_no_user_and_no_folder_outside_its_home(untouched):
    with tarfile.open(kept.ARCHIVE) as archive:
        assert {(entry.uid, entry.gid, entry.uname, entry.gname) for entry in archive} == {(0, 0, "", "")}
    for table in "grants", "memories":
        folders = kept.column(untouched / "team/botharness.db", f"SELECT folder FROM {table}")
        assert {folder.rpartition("/")[0] for folder in folders} == {kept.HOME}
    assert set(re.findall(r'[" ](/\w+/[\w-]+)', kept.EXPECTED.read_text("utf-8"))) == {kept.HOME}
