-- Schema Generation 1 of botharness.db, as released. It is frozen: a change belongs in a migration.

CREATE TABLE settings (name TEXT PRIMARY KEY, value ANY) STRICT, WITHOUT ROWID;
INSERT INTO settings VALUES
    ('profile_id', lower(hex(randomblob(16)))), ('id_floor', 0), ('paused', 0), ('restored_at_id', 0),
    ('assignment_limit', 3), ('policy_revision', 0);

-- A line for each transition, and one for each Source Event (machine 'event', its kind as trigger).
CREATE TABLE journal (
    seq INTEGER PRIMARY KEY, at REAL NOT NULL, machine TEXT NOT NULL, subject INTEGER NOT NULL,
    trigger TEXT NOT NULL, source TEXT, dest TEXT, bot INTEGER, root INTEGER
) STRICT;
CREATE INDEX journal_by_root ON journal (root);

CREATE TABLE audit (
    seq INTEGER PRIMARY KEY, at REAL NOT NULL, actor TEXT NOT NULL, action TEXT NOT NULL,
    code TEXT, detail TEXT NOT NULL
) STRICT;

CREATE TABLE events (
    id INTEGER PRIMARY KEY, kind TEXT NOT NULL, at REAL NOT NULL, bot INTEGER,
    actor_kind TEXT NOT NULL, actor_id TEXT NOT NULL,
    cause INTEGER, root INTEGER NOT NULL, chain INTEGER NOT NULL, hops INTEGER NOT NULL,
    session INTEGER, conversation INTEGER, placed REAL NOT NULL, thread TEXT, reply_to INTEGER, about INTEGER,
    label TEXT, detail TEXT, text TEXT NOT NULL
) STRICT;
CREATE INDEX events_by_reply ON events (reply_to) WHERE reply_to IS NOT NULL;
CREATE INDEX events_by_conversation ON events (conversation, placed) WHERE kind = 'message';
CREATE INDEX events_by_thread ON events (conversation, thread, placed) WHERE thread IS NOT NULL;
CREATE INDEX events_revisions ON events (about, placed) WHERE kind = 'revision';
CREATE TRIGGER events_never_change BEFORE UPDATE ON events BEGIN SELECT RAISE(ABORT, 'Source Events never change'); END;

CREATE TABLE bots (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL, instructions TEXT, model TEXT, removed INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE UNIQUE INDEX bots_by_name ON bots (name) WHERE NOT removed;

CREATE TABLE grants (
    id INTEGER PRIMARY KEY, bot INTEGER NOT NULL, folder TEXT NOT NULL, write INTEGER NOT NULL,
    shell INTEGER NOT NULL, network INTEGER NOT NULL, unconfined_shell INTEGER NOT NULL,
    revoked INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE UNIQUE INDEX grants_in_force ON grants (bot, folder, write, shell, network, unconfined_shell) WHERE NOT revoked;

CREATE TABLE memories (bot INTEGER PRIMARY KEY, repository TEXT NOT NULL, folder TEXT NOT NULL) STRICT;
CREATE TABLE personas (session INTEGER PRIMARY KEY, text TEXT) STRICT;

CREATE TABLE sessions (
    id INTEGER PRIMARY KEY, bot INTEGER NOT NULL, role TEXT NOT NULL, has_persona INTEGER NOT NULL,
    purpose INTEGER, workspace INTEGER, model TEXT, dependencies TEXT, memory TEXT, source INTEGER, instructions TEXT
) STRICT;

CREATE TABLE tokens (
    session INTEGER NOT NULL, root INTEGER NOT NULL, input INTEGER NOT NULL, output INTEGER NOT NULL,
    PRIMARY KEY (session, root)
) STRICT, WITHOUT ROWID;
CREATE INDEX tokens_by_root ON tokens (root);
CREATE TABLE subagents (
    session INTEGER NOT NULL, id TEXT NOT NULL, parent TEXT, label TEXT NOT NULL, running INTEGER NOT NULL,
    PRIMARY KEY (session, id)
) STRICT, WITHOUT ROWID;

CREATE TABLE wake_overrides (
    bot INTEGER NOT NULL, source TEXT NOT NULL, conversation INTEGER NOT NULL, wake TEXT NOT NULL,
    PRIMARY KEY (bot, source, conversation)
) STRICT, WITHOUT ROWID;

CREATE TABLE admissions (
    id INTEGER PRIMARY KEY, state TEXT NOT NULL, bot INTEGER NOT NULL, root INTEGER NOT NULL,
    event INTEGER NOT NULL, session INTEGER, source TEXT NOT NULL, policy_revision TEXT NOT NULL,
    revision INTEGER, repeats INTEGER NOT NULL,
    due_at REAL, held INTEGER NOT NULL, steers INTEGER NOT NULL, foldable INTEGER NOT NULL, fresh INTEGER NOT NULL,
    attempts INTEGER NOT NULL, crashes INTEGER NOT NULL, passes INTEGER NOT NULL, until_capacity INTEGER NOT NULL,
    recalled INTEGER NOT NULL, has_calls INTEGER NOT NULL, reason TEXT, deferral INTEGER NOT NULL,
    lane TEXT, alarm REAL, unit INTEGER, promised INTEGER NOT NULL
) STRICT;
CREATE UNIQUE INDEX admissions_by_event ON admissions (event, bot);
CREATE INDEX admissions_by_lane ON admissions (bot, lane) WHERE lane IS NOT NULL;
CREATE INDEX admissions_by_alarm ON admissions (alarm) WHERE alarm IS NOT NULL;
CREATE INDEX admissions_by_unit ON admissions (unit) WHERE unit IS NOT NULL;
CREATE INDEX admissions_deferred ON admissions (bot, deferral) WHERE lane = 'deferred';
CREATE INDEX admissions_promised ON admissions (promised) WHERE promised;
CREATE INDEX admissions_stuck ON admissions (lane) WHERE lane = 'capacity' OR lane = 'repair' OR lane = 'halted';

CREATE TABLE calls (
    owner INTEGER NOT NULL, kept INTEGER NOT NULL, id INTEGER NOT NULL, digest BLOB NOT NULL, root INTEGER,
    intent INTEGER, tool TEXT NOT NULL, arguments TEXT NOT NULL, result TEXT NOT NULL,
    PRIMARY KEY (owner, digest, id)
) STRICT, WITHOUT ROWID;
CREATE INDEX calls_kept ON calls (id) WHERE kept;
CREATE TABLE refused_work (
    admission INTEGER NOT NULL, code TEXT NOT NULL, tool TEXT NOT NULL, aim BLOB NOT NULL,
    PRIMARY KEY (admission, code, tool, aim)
) STRICT, WITHOUT ROWID;

CREATE TABLE chains (
    id INTEGER PRIMARY KEY, messages INTEGER NOT NULL DEFAULT 0, requests INTEGER NOT NULL DEFAULT 0,
    forgiven_hops INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE TABLE channel_rates (
    conversation INTEGER PRIMARY KEY, messages INTEGER NOT NULL, until REAL NOT NULL
) STRICT;

CREATE TABLE intents (
    id INTEGER PRIMARY KEY, state TEXT NOT NULL, bot INTEGER NOT NULL, root INTEGER NOT NULL,
    session INTEGER NOT NULL, request INTEGER NOT NULL, answer_to INTEGER, primitive TEXT NOT NULL,
    sends INTEGER NOT NULL, notice INTEGER, unfinished INTEGER NOT NULL
) STRICT;
CREATE INDEX intents_by_session ON intents (session);
CREATE INDEX intents_unfinished ON intents (session, state) WHERE unfinished;
CREATE UNIQUE INDEX intents_one_in_flight ON intents (session) WHERE state = 'sending';

CREATE TABLE asks (
    id INTEGER PRIMARY KEY, state TEXT NOT NULL, bot INTEGER NOT NULL, root INTEGER NOT NULL,
    session INTEGER NOT NULL, failure INTEGER, human_response INTEGER, unsettled INTEGER NOT NULL
) STRICT;
CREATE UNIQUE INDEX asks_one_unsettled ON asks (session) WHERE unsettled;
CREATE INDEX asks_open ON asks (bot) WHERE state = 'open';
CREATE INDEX asks_failed ON asks (failure) WHERE unsettled AND failure IS NOT NULL;

CREATE TABLE assignments (
    id INTEGER PRIMARY KEY, state TEXT NOT NULL CHECK (state <> 'new'), bot INTEGER NOT NULL, root INTEGER NOT NULL,
    key TEXT, request INTEGER NOT NULL, run INTEGER, turn INTEGER, conclusion TEXT, failed INTEGER NOT NULL,
    report INTEGER, turns INTEGER NOT NULL, started_at REAL, ended_at REAL, outcome TEXT, updated_at REAL NOT NULL,
    holds_slot INTEGER NOT NULL, held_key TEXT, active INTEGER NOT NULL
) STRICT;
CREATE INDEX assignments_in_slots ON assignments (holds_slot) WHERE holds_slot;
CREATE UNIQUE INDEX assignments_one_key_holder ON assignments (bot, held_key) WHERE held_key IS NOT NULL;
CREATE INDEX assignments_by_key ON assignments (bot, key) WHERE key IS NOT NULL;
CREATE INDEX assignments_by_update ON assignments (active, bot, state, updated_at DESC);
CREATE INDEX assignments_by_creation ON assignments (active, bot, state);

CREATE TABLE orchestrators (
    id INTEGER PRIMARY KEY, state TEXT NOT NULL, bot INTEGER NOT NULL, root INTEGER, session INTEGER,
    expired INTEGER NOT NULL, turn INTEGER, step INTEGER, recovery INTEGER NOT NULL, holds TEXT NOT NULL,
    chars INTEGER NOT NULL
) STRICT;

CREATE TABLE conversations (
    id INTEGER PRIMARY KEY, kind TEXT NOT NULL, scope INTEGER NOT NULL, name TEXT NOT NULL, title TEXT NOT NULL,
    UNIQUE (kind, name, scope)
) STRICT;
CREATE TABLE bot_members (
    conversation INTEGER NOT NULL, bot INTEGER NOT NULL, PRIMARY KEY (conversation, bot)
) STRICT, WITHOUT ROWID;
CREATE INDEX bot_members_by_bot ON bot_members (bot);
CREATE TABLE human_members (
    conversation INTEGER NOT NULL, human TEXT NOT NULL, PRIMARY KEY (conversation, human)
) STRICT, WITHOUT ROWID;
CREATE INDEX human_members_by_human ON human_members (human);
CREATE TABLE idempotency_keys (
    conversation INTEGER NOT NULL, key TEXT NOT NULL, event INTEGER NOT NULL, digest BLOB,
    PRIMARY KEY (conversation, key)
) STRICT, WITHOUT ROWID;

CREATE TABLE accounts (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL, bot INTEGER NOT NULL, replies INTEGER NOT NULL,
    sends INTEGER NOT NULL, window REAL, UNIQUE (name, bot)
) STRICT;
CREATE TABLE allowed (
    account INTEGER NOT NULL, kind TEXT NOT NULL, id TEXT NOT NULL, PRIMARY KEY (account, kind, id)
) STRICT, WITHOUT ROWID;
CREATE TABLE strangers (
    account INTEGER NOT NULL, sender TEXT NOT NULL, chat TEXT NOT NULL, name TEXT NOT NULL, at REAL NOT NULL,
    PRIMARY KEY (account, sender, chat)
) STRICT, WITHOUT ROWID;
CREATE INDEX strangers_by_time ON strangers (at);
CREATE TABLE replies_to_bots (sender TEXT PRIMARY KEY, event INTEGER NOT NULL, at REAL NOT NULL) STRICT, WITHOUT ROWID;
CREATE TABLE service_grants (
    id INTEGER PRIMARY KEY, conversation INTEGER NOT NULL, revoked INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE UNIQUE INDEX service_grants_in_force ON service_grants (conversation) WHERE NOT revoked;

CREATE TABLE early_revisions (
    account INTEGER NOT NULL, chat TEXT NOT NULL, message TEXT NOT NULL, received REAL NOT NULL,
    kind TEXT NOT NULL, placed REAL NOT NULL, mentioned INTEGER NOT NULL, text TEXT NOT NULL
) STRICT;
CREATE INDEX early_revisions_by_message ON early_revisions (account, chat, message);
CREATE INDEX early_revisions_by_time ON early_revisions (received);

CREATE TABLE outbox (
    id INTEGER PRIMARY KEY, state TEXT NOT NULL, bot INTEGER NOT NULL, root INTEGER NOT NULL,
    event INTEGER NOT NULL, conversation INTEGER NOT NULL, account INTEGER NOT NULL, service_grant INTEGER,
    salt TEXT NOT NULL, sent INTEGER NOT NULL, attempts INTEGER NOT NULL, first_at REAL, due_at REAL,
    doubted INTEGER NOT NULL, approved INTEGER NOT NULL, reason TEXT, queued INTEGER NOT NULL
) STRICT;
CREATE INDEX outbox_queued ON outbox (conversation) WHERE queued;
CREATE UNIQUE INDEX outbox_one_in_flight ON outbox (conversation) WHERE state = 'in-flight';
CREATE INDEX outbox_by_alarm ON outbox (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX outbox_unknown ON outbox (id) WHERE state = 'unknown-outcome';
