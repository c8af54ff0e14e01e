"""The database schema, as numbered migration steps.

Never edit a step that has been released. Add a new step instead.

Times are milliseconds since 1970. Leases, the outbox, subscriptions and logins use the database's
clock, and all other times use the runtime's. In a table without `app` and `environment` columns,
except `onceward_logins`, each row belongs to a session or to an effect.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import orjson

from onceward._base.json_values import digest, dumps
from onceward.errors import config_error
from onceward.store.database import Sql, unavailable

_SESSIONS_AND_EFFECTS = """
CREATE TABLE onceward_sessions (
    uid TEXT PRIMARY KEY,
    app TEXT NOT NULL,
    environment TEXT NOT NULL,
    id TEXT NOT NULL,
    user_id TEXT NOT NULL,
    seq BIGINT NOT NULL,
    fence BIGINT NOT NULL,
    lease_until BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    UNIQUE (app, environment, id)
);
CREATE INDEX onceward_sessions_by_user ON onceward_sessions (app, environment, user_id);
CREATE INDEX onceward_sessions_by_expiry ON onceward_sessions (app, environment, expires_at);

CREATE TABLE onceward_journal (
    session TEXT NOT NULL REFERENCES onceward_sessions ON DELETE CASCADE,
    seq BIGINT NOT NULL,
    at BIGINT NOT NULL,
    kind TEXT NOT NULL,
    version INTEGER NOT NULL,
    data TEXT NOT NULL,
    PRIMARY KEY (session, seq)
);

CREATE TABLE onceward_snapshots (
    session TEXT PRIMARY KEY REFERENCES onceward_sessions ON DELETE CASCADE,
    seq BIGINT NOT NULL,
    version INTEGER NOT NULL,
    data TEXT NOT NULL
);

CREATE TABLE onceward_requests (
    session TEXT NOT NULL REFERENCES onceward_sessions ON DELETE CASCADE,
    request_key TEXT NOT NULL,
    input TEXT NOT NULL,
    result TEXT,
    PRIMARY KEY (session, request_key)
);

CREATE TABLE onceward_tokens (
    session TEXT PRIMARY KEY REFERENCES onceward_sessions ON DELETE CASCADE,
    sealed TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);

CREATE TABLE onceward_rates (
    app TEXT NOT NULL,
    environment TEXT NOT NULL,
    counter TEXT NOT NULL,
    used BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (app, environment, counter)
);

CREATE TABLE onceward_effects (
    id TEXT PRIMARY KEY,
    app TEXT NOT NULL,
    environment TEXT NOT NULL,
    owner TEXT NOT NULL,
    session TEXT NOT NULL,
    tool TEXT NOT NULL,
    state TEXT NOT NULL,
    frozen TEXT,
    exclusion TEXT,
    request_key TEXT,
    outcome TEXT,
    fence BIGINT NOT NULL DEFAULT 0,
    sends INTEGER NOT NULL DEFAULT 0,
    first_sent_at BIGINT,
    deadline BIGINT,
    running_until BIGINT NOT NULL DEFAULT 0,
    untold INTEGER NOT NULL DEFAULT 0,
    resolved INTEGER NOT NULL DEFAULT 0,
    conflict INTEGER NOT NULL DEFAULT 0,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL
);
CREATE UNIQUE INDEX onceward_effects_once ON onceward_effects (app, environment, exclusion)
    WHERE exclusion IS NOT NULL AND state IN ('started', 'unknown');
CREATE INDEX onceward_effects_outstanding ON onceward_effects (app, environment, owner)
    WHERE untold = 1 OR state IN ('started', 'unknown');
CREATE INDEX onceward_effects_proposed ON onceward_effects (session) WHERE state = 'proposed';
CREATE INDEX onceward_effects_by_request ON onceward_effects (request_key)
    WHERE request_key IS NOT NULL;
CREATE INDEX onceward_effects_by_age ON onceward_effects (app, environment, created_at, id)
"""

_MEMORY = """
CREATE TABLE onceward_memory (
    app TEXT NOT NULL,
    environment TEXT NOT NULL,
    store TEXT NOT NULL,
    record TEXT NOT NULL,
    user_id TEXT,
    session TEXT REFERENCES onceward_sessions ON DELETE CASCADE,
    data TEXT,
    expires_at BIGINT,
    PRIMARY KEY (app, environment, store, record)
);
CREATE INDEX onceward_memory_by_user ON onceward_memory (app, environment, user_id);
CREATE INDEX onceward_memory_by_session ON onceward_memory (session);
CREATE INDEX onceward_memory_by_expiry ON onceward_memory (app, environment, expires_at)
"""

_ATTACHMENTS = """
CREATE TABLE onceward_attachments (
    id TEXT PRIMARY KEY,
    app TEXT NOT NULL,
    environment TEXT NOT NULL,
    session_id TEXT NOT NULL,
    user_id TEXT NOT NULL,
    session TEXT REFERENCES onceward_sessions ON DELETE CASCADE,
    expires_at BIGINT,
    name TEXT NOT NULL,
    is_image INTEGER NOT NULL,
    content TEXT NOT NULL
);
CREATE INDEX onceward_attachments_by_session ON onceward_attachments (session);
CREATE INDEX onceward_attachments_by_expiry ON onceward_attachments (app, environment, expires_at)
"""

_STAFF = """
ALTER TABLE onceward_effects ADD COLUMN reviewer TEXT;
DROP INDEX onceward_effects_once;
CREATE UNIQUE INDEX onceward_effects_once ON onceward_effects (app, environment, exclusion)
    WHERE exclusion IS NOT NULL AND state IN ('awaiting_review', 'started', 'unknown');
DROP INDEX onceward_effects_outstanding;
CREATE INDEX onceward_effects_outstanding ON onceward_effects (app, environment, owner)
    WHERE untold = 1 OR state IN ('awaiting_review', 'started', 'unknown');

ALTER TABLE onceward_sessions ADD COLUMN is_handed_off INTEGER NOT NULL DEFAULT 0;
CREATE INDEX onceward_sessions_handed_off ON onceward_sessions (app, environment, expires_at)
    WHERE is_handed_off = 1
"""

_RUNS = """
CREATE TABLE onceward_runs (
    id TEXT PRIMARY KEY,
    app TEXT NOT NULL,
    environment TEXT NOT NULL,
    session TEXT NOT NULL REFERENCES onceward_sessions ON DELETE CASCADE,
    position BIGINT NOT NULL,
    request TEXT NOT NULL,
    callback TEXT,
    status TEXT NOT NULL,
    reply TEXT,
    attempts INTEGER NOT NULL,
    lease_until BIGINT NOT NULL,
    is_due INTEGER NOT NULL
);
CREATE INDEX onceward_runs_by_session ON onceward_runs (session, position);
CREATE INDEX onceward_runs_due ON onceward_runs (app, environment) WHERE is_due = 1
"""

_RETENTION = """
ALTER TABLE onceward_effects ADD COLUMN payload TEXT;
ALTER TABLE onceward_effects ADD COLUMN session_id TEXT;
ALTER TABLE onceward_effects ADD COLUMN request_input TEXT;
ALTER TABLE onceward_effects ADD COLUMN fingerprint TEXT;
ALTER TABLE onceward_effects ADD COLUMN key_hash TEXT;
CREATE INDEX onceward_effects_by_state
    ON onceward_effects (app, environment, state, created_at, id);
CREATE INDEX onceward_effects_by_owner
    ON onceward_effects (app, environment, owner, created_at, id);
CREATE INDEX onceward_effects_done ON onceward_effects (exclusion, updated_at)
    WHERE exclusion IS NOT NULL AND state = 'succeeded';
CREATE INDEX onceward_effects_undeclared ON onceward_effects (session)
    WHERE exclusion IS NULL AND frozen IS NOT NULL;
CREATE INDEX onceward_effects_anonymous ON onceward_effects (session_id)
    WHERE substr(owner, 1, 7) = 'session';
CREATE INDEX onceward_attachments_by_user
    ON onceward_attachments (app, environment, user_id, session_id)
"""


def _split_off_payloads(sql: Sql) -> None:
    """Move the fields that are needed only to send an effect from `frozen` to `payload`.

    An effect that can no longer be sent loses those fields. What queries need gets a column.
    """
    last = ""
    while rows := sql.all(
        "SELECT id, state, frozen FROM onceward_effects WHERE id > :last ORDER BY id LIMIT 100",
        last=last,
    ):
        last, changes = rows[-1][0], []
        for id, state, text in rows:
            with suppress(orjson.JSONDecodeError):  # skip erased rows; a read reports damaged ones
                frozen = orjson.loads(text or "")
                payload = {
                    name: frozen.pop(name, None) for name in ("context", "values", "prepared")
                }
                may_be_sent = state in ("proposed", "awaiting_review", "started", "unknown")
                changes.append(
                    {
                        "id": id,
                        "frozen": dumps(frozen),
                        "payload": dumps(payload) if may_be_sent else None,
                        "session_id": (payload["context"] or {}).get("sessionId"),
                        "fingerprint": frozen.get("fingerprint"),
                        "key_hash": digest(frozen.get("idempotency_key")),
                    }
                )
        sql.change_each(
            """UPDATE onceward_effects SET frozen = :frozen, payload = :payload,
                session_id = :session_id, fingerprint = :fingerprint, key_hash = :key_hash
            WHERE id = :id""",
            changes,
        )


def _rename_effects(sql: Sql) -> None:
    """Rename the effects table, unless a process of the first release is at work.

    That release guards a send with its session's lease, and this one with the effect's own lease,
    so each could take the other's live send for a dead one. An old process that is still running
    cannot find the renamed table, and so can start nothing.
    """
    # Renaming comes first, because it waits for the transactions that are using the table.
    sql.change("ALTER TABLE onceward_effects RENAME TO onceward_ledger")
    sql.change("ALTER TABLE onceward_ledger RENAME COLUMN running_until TO lease_until")
    for table in ("onceward_sessions", "onceward_ledger", "onceward_runs"):
        if sql.one(f"SELECT 1 FROM {table} WHERE lease_until > NOW_MS LIMIT 1"):
            raise unavailable(
                "it must be upgraded, and a process of the earlier release is still using it. "
                "Stop all of those processes, wait for their leases to end (10 s by default), "
                "and start again. Nothing has been changed"
            )


_AUDIT = """
ALTER TABLE onceward_ledger ADD COLUMN previous_state TEXT;
ALTER TABLE onceward_ledger ADD COLUMN moves INTEGER NOT NULL DEFAULT 1;

CREATE TABLE onceward_audit (
    effect TEXT NOT NULL REFERENCES onceward_ledger ON DELETE CASCADE,
    number INTEGER NOT NULL,
    at BIGINT NOT NULL,
    actor TEXT NOT NULL,
    from_state TEXT,
    to_state TEXT NOT NULL,
    reason TEXT,
    release TEXT,
    app TEXT NOT NULL,
    environment TEXT NOT NULL,
    PRIMARY KEY (effect, number)
);
INSERT INTO onceward_audit
    SELECT id, 1, updated_at, 'system', NULL, state, 'Its earlier moves were not recorded.', NULL,
        app, environment
    FROM onceward_ledger;
CREATE INDEX onceward_audit_by_time ON onceward_audit (app, environment, at, effect, number)
"""

_OPEN = "state IN ('awaiting_review', 'scheduled', 'started', 'pending', 'unknown', 'partial')"
_FINISHING_LATER = f"""
ALTER TABLE onceward_ledger ADD COLUMN tool_exclusion TEXT;
ALTER TABLE onceward_ledger ADD COLUMN due_at BIGINT;
ALTER TABLE onceward_ledger ADD COLUMN taken_until BIGINT NOT NULL DEFAULT 0;
ALTER TABLE onceward_ledger ADD COLUMN ref TEXT;
ALTER TABLE onceward_ledger ADD COLUMN expires_at BIGINT;
ALTER TABLE onceward_ledger ADD COLUMN parent TEXT;
ALTER TABLE onceward_ledger ADD COLUMN steps TEXT;
ALTER TABLE onceward_ledger ADD COLUMN was_reported_failed INTEGER NOT NULL DEFAULT 0;
DROP INDEX onceward_effects_once;
CREATE UNIQUE INDEX onceward_effects_once ON onceward_ledger (app, environment, exclusion)
    WHERE exclusion IS NOT NULL AND {_OPEN};
CREATE UNIQUE INDEX onceward_effects_one_call ON onceward_ledger (app, environment, tool_exclusion)
    WHERE tool_exclusion IS NOT NULL AND {_OPEN};
DROP INDEX onceward_effects_outstanding;
CREATE INDEX onceward_effects_outstanding ON onceward_ledger (app, environment, owner, state)
    WHERE untold = 1 OR {_OPEN};
CREATE INDEX onceward_effects_by_key ON onceward_ledger (key_hash);
CREATE INDEX onceward_effects_by_parent ON onceward_ledger (parent) WHERE parent IS NOT NULL;
CREATE INDEX onceward_effects_due ON onceward_ledger (app, environment, due_at)
    WHERE due_at IS NOT NULL;
CREATE INDEX onceward_effects_by_deadline ON onceward_ledger (app, environment, state, deadline)
    WHERE state IN ('proposed', 'awaiting_review', 'scheduled');
CREATE INDEX onceward_effects_by_expiry ON onceward_ledger (app, environment, state, expires_at)
    WHERE state = 'pending';
CREATE INDEX onceward_effects_in_conflict ON onceward_ledger (app, environment, created_at)
    WHERE conflict = 1;

CREATE TABLE onceward_completions (
    app TEXT NOT NULL,
    environment TEXT NOT NULL,
    id TEXT NOT NULL,
    tool TEXT NOT NULL,
    ref TEXT NOT NULL,
    at BIGINT NOT NULL,
    effect TEXT,
    outcomes TEXT NOT NULL,
    PRIMARY KEY (app, environment, id)
);
CREATE INDEX onceward_completions_unmatched ON onceward_completions (app, environment, at)
    WHERE effect IS NULL
"""

_CHANGES = """
CREATE TABLE onceward_acts (
    id TEXT PRIMARY KEY,
    app TEXT NOT NULL,
    environment TEXT NOT NULL,
    at BIGINT NOT NULL,
    type TEXT NOT NULL,
    actor TEXT NOT NULL,
    session_id TEXT,
    user_id TEXT,
    reason TEXT,
    release TEXT
);
CREATE INDEX onceward_acts_by_time ON onceward_acts (app, environment, at, id);
CREATE INDEX onceward_acts_by_user ON onceward_acts (app, environment, user_id, session_id);
CREATE INDEX onceward_acts_in_sessions ON onceward_acts (app, environment, at)
    WHERE session_id IS NOT NULL;

CREATE TABLE onceward_subscriptions (
    app TEXT NOT NULL,
    environment TEXT NOT NULL,
    target TEXT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (app, environment, target)
);

CREATE TABLE onceward_outbox (
    subject TEXT NOT NULL,
    number INTEGER NOT NULL,
    target TEXT NOT NULL,
    app TEXT NOT NULL,
    environment TEXT NOT NULL,
    at BIGINT NOT NULL,
    attempts INTEGER NOT NULL,
    due_at BIGINT NOT NULL,
    PRIMARY KEY (subject, number, target)
);
CREATE INDEX onceward_outbox_due ON onceward_outbox (app, environment, target, due_at, at, number);

CREATE TABLE onceward_updates (
    session TEXT NOT NULL REFERENCES onceward_sessions ON DELETE CASCADE,
    seq BIGINT NOT NULL,
    number INTEGER NOT NULL,
    effect TEXT,
    data TEXT NOT NULL,
    PRIMARY KEY (session, seq, number)
);
CREATE INDEX onceward_updates_by_effect ON onceward_updates (session, effect);
CREATE INDEX onceward_effects_by_session ON onceward_ledger (app, environment, session)
    WHERE session <> '' AND parent IS NULL
"""

_ACCESS = """
CREATE TABLE onceward_staff (
    id TEXT PRIMARY KEY,
    app TEXT NOT NULL,
    environment TEXT NOT NULL,
    name TEXT NOT NULL,
    role TEXT NOT NULL,
    user_id TEXT,
    hash TEXT NOT NULL UNIQUE,
    created_at BIGINT NOT NULL,
    UNIQUE (app, environment, name)
);

CREATE TABLE onceward_logins (id TEXT PRIMARY KEY, expires_at BIGINT NOT NULL);

CREATE TABLE onceward_salts (
    app TEXT NOT NULL,
    environment TEXT NOT NULL,
    salt TEXT NOT NULL,
    PRIMARY KEY (app, environment)
);

ALTER TABLE onceward_runs ADD COLUMN kind TEXT NOT NULL DEFAULT 'execute';
ALTER TABLE onceward_runs ADD COLUMN token TEXT;
ALTER TABLE onceward_runs ADD COLUMN is_stopped INTEGER NOT NULL DEFAULT 0;

ALTER TABLE onceward_sessions ADD COLUMN handed_off_at BIGINT;
ALTER TABLE onceward_sessions ADD COLUMN indexed_seq BIGINT NOT NULL DEFAULT 0;
CREATE INDEX onceward_sessions_to_index ON onceward_sessions (app, environment, created_at)
    WHERE indexed_seq < seq;
CREATE TABLE onceward_terms (
    term BIGINT NOT NULL,
    session TEXT NOT NULL REFERENCES onceward_sessions ON DELETE CASCADE,
    PRIMARY KEY (term, session)
);
CREATE INDEX onceward_terms_by_session ON onceward_terms (session)
"""

_OWNERS = """
CREATE TABLE onceward_owners (
    app TEXT NOT NULL,
    environment TEXT NOT NULL,
    item TEXT NOT NULL,
    owner TEXT NOT NULL,
    at BIGINT NOT NULL,
    PRIMARY KEY (app, environment, item)
)
"""

_ORIGINALS = """
ALTER TABLE onceward_attachments ADD COLUMN sha256 TEXT;
ALTER TABLE onceward_attachments ADD COLUMN original TEXT
"""

_LIMITS = """
CREATE TABLE onceward_pools (
    app TEXT NOT NULL,
    environment TEXT NOT NULL,
    pool TEXT NOT NULL,
    PRIMARY KEY (app, environment, pool)
);
CREATE TABLE onceward_uses (
    effect TEXT NOT NULL,
    pool TEXT NOT NULL,
    app TEXT NOT NULL,
    environment TEXT NOT NULL,
    owner TEXT NOT NULL,
    amount BIGINT NOT NULL,
    at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (effect, pool)
);
CREATE INDEX onceward_uses_by_pool ON onceward_uses (app, environment, pool, at);
CREATE INDEX onceward_uses_by_owner ON onceward_uses (app, environment, owner, pool, at)
"""

_RUNS_IN_LINE = """
CREATE INDEX onceward_runs_in_line ON onceward_runs (session, position) WHERE reply IS NULL
"""

Step = str | Callable[[Sql], None]
"""A migration step: SQL statements separated by semicolons, or a function."""
MIGRATIONS: tuple[Step, ...] = (
    _SESSIONS_AND_EFFECTS,
    _MEMORY,
    _ATTACHMENTS,
    _STAFF,
    _RUNS,
    _RETENTION,
    _split_off_payloads,
    _rename_effects,
    _AUDIT,
    _FINISHING_LATER,
    _CHANGES,
    _ACCESS,
    _OWNERS,
    _ORIGINALS,
    _LIMITS,
    _RUNS_IN_LINE,
)


class Migrations(NamedTuple):
    """The migration steps of one schema, in order."""

    table: str
    """The table that records which steps a database has applied."""
    steps: tuple[Step, ...]

    def version(self, sql: Sql) -> int:
        """Return how many steps have been applied. Raise a config error for a newer schema."""
        if not sql.connection.has_table(self.table):
            return 0
        found: int = sql.all(f"SELECT COALESCE(MAX(version), 0) FROM {self.table}")[0][0]
        if found > (known := len(self.steps)):
            problem = f"The database has format {found}, and this release reads up to {known}."
            raise config_error([f"{problem} Upgrade Onceward to open it."])
        return found

    def migrate(self, sql: Sql) -> None:
        """Apply the missing steps, under a lock that keeps other processes from doing the same."""
        sql.connection.lock_schema()
        done = self.version(sql)
        sql.change(f"CREATE TABLE IF NOT EXISTS {self.table} (version INTEGER PRIMARY KEY)")
        for number, step in enumerate(self.steps[done:], start=done + 1):
            if callable(step):
                step(sql)
            else:
                for statement in step.split(";"):
                    sql.change(statement)
            sql.change(f"INSERT INTO {self.table} VALUES (:number)", number=number)


RUNTIME = Migrations("onceward_migrations", MIGRATIONS)
