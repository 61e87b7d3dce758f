-- Schema Generation 1 of sessions.db, as released. It is frozen: a change belongs in a migration.

CREATE TABLE owner (profile_id TEXT NOT NULL) STRICT;
CREATE TABLE deliveries (session TEXT NOT NULL, id TEXT NOT NULL, PRIMARY KEY (id, session)) STRICT, WITHOUT ROWID;
CREATE TABLE queue (seq INTEGER PRIMARY KEY, session TEXT NOT NULL, id TEXT NOT NULL, body TEXT NOT NULL) STRICT;
CREATE UNIQUE INDEX queue_by_session ON queue (session, id);
CREATE TABLE states (session TEXT PRIMARY KEY, state TEXT NOT NULL) STRICT;
CREATE TABLE log (
    seq INTEGER PRIMARY KEY, session TEXT NOT NULL, at REAL NOT NULL, kind TEXT NOT NULL, text TEXT NOT NULL
) STRICT;
CREATE INDEX log_by_session ON log (session);
