"""The platform's tables, which share a database with the runtime's tables.

Never edit a migration that has been released. Add another.
"""

from onceward.store.migrations import Migrations

_FIRST = """
CREATE TABLE onceward_settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE onceward_apps (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    newest BIGINT NOT NULL,
    created_at BIGINT NOT NULL
);

CREATE TABLE onceward_versions (
    app TEXT NOT NULL REFERENCES onceward_apps ON DELETE CASCADE,
    number BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    sha256 TEXT NOT NULL,
    manifest TEXT NOT NULL,
    variables TEXT NOT NULL,
    archive TEXT NOT NULL,
    PRIMARY KEY (app, number)
);

CREATE TABLE onceward_environments (
    app TEXT NOT NULL REFERENCES onceward_apps ON DELETE CASCADE,
    name TEXT NOT NULL,
    description TEXT NOT NULL,
    versions TEXT NOT NULL,
    variables TEXT,
    release TEXT,
    PRIMARY KEY (app, name)
);

CREATE TABLE onceward_keys (
    hash TEXT PRIMARY KEY,
    app TEXT NOT NULL REFERENCES onceward_apps ON DELETE CASCADE,
    label TEXT NOT NULL,
    created_at BIGINT NOT NULL
);

CREATE TABLE onceward_connections (name TEXT PRIMARY KEY, sealed TEXT NOT NULL);

CREATE TABLE onceward_grants (
    connection TEXT NOT NULL REFERENCES onceward_connections ON DELETE CASCADE,
    app TEXT NOT NULL REFERENCES onceward_apps ON DELETE CASCADE,
    PRIMARY KEY (connection, app)
)
"""

_DESCRIPTIONS = "ALTER TABLE onceward_versions ADD COLUMN description TEXT NOT NULL DEFAULT ''"

PLATFORM = Migrations("onceward_platform_migrations", (_FIRST, _DESCRIPTIONS))
