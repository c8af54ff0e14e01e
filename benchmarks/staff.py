"""What staff and customers wait for: a pushed outcome, a search, the console and an audit export.

The servers are processes of their own. Linux only, since their memory is read from /proc.
"""

import re
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks.console import numbers, views
from tests.access.helpers import SHOP, approve, following, moved_to, up_to, user
from tests.support.serving import served
from tests.support.stores import connect, query, running_postgres

REVIEWS, SESSIONS, MOVES = 50, 100_000, 1_000_000


def push(one, two):
    """Time from sending a review to one replica until its outcome is read from the other."""
    seconds = []
    with following(two, "/v1/sessions/s/stream", user(one, "s")) as stream:
        for number in range(REVIEWS):
            id = approve(one, "s", "refund", order=f"A{number}")
            up_to(stream, moved_to("awaiting_review"))
            time.sleep(number % 10 / 20)  # so that reviews do not keep step with a poll
            began = time.monotonic()
            one.ok("POST", f"/v1/effects/{id}/review", {"reviewerId": "Sam", "approve": True})
            up_to(stream, moved_to("succeeded"))
            seconds.append(time.monotonic() - began)
    middle, worst = statistics.median(seconds) * 1000, max(seconds) * 1000
    return f"{middle:.0f} ms at the median, {worst:.0f} at worst"


def search(api, store):
    """Copy one indexed session many times, and time searches for common and rare terms."""
    api.call("model", "chat", message="Where is my parcel?")
    api.ok("GET", "/v1/sessions", params={"q": "parcel"})
    model = "onceward_sessions s WHERE s.id = 'model'"
    with closing(connect(store)) as db:
        db.execute(
            f"""{numbers(SESSIONS)} INSERT INTO onceward_sessions
            SELECT 'c' || i, app, environment, 'c' || i, 'u' || i, seq, 1, 0, created_at - i,
                expires_at - i, 0, handed_off_at, seq FROM n, {model}"""
        )
        db.execute(
            f"""{numbers(SESSIONS)} INSERT INTO onceward_terms SELECT term, 'c' || i
            FROM onceward_terms t, n, {model} AND t.session = s.uid"""
        )
        db.execute(
            f"""{numbers(SESSIONS)} INSERT INTO onceward_journal
            SELECT 'c' || i, j.seq, at, kind, version, data
            FROM onceward_journal j, n, {model} AND j.session = s.uid"""
        )
        db.execute("ANALYZE" if store.startswith("postgres") else "SELECT 1")
    api.call("rare", "chat", message="My parcel is a xylophone")
    asked = {"user": {"userId": "u77"}, "date": {"until": "2100-01-01T00:00:00Z"}}
    asked |= {"rare word": {"q": "xylophone parcel"}, "word in all": {"q": "parcel"}}

    def milliseconds(params):
        began = time.monotonic()
        assert api.ok("GET", "/v1/sessions", params=params)["items"]
        return (time.monotonic() - began) * 1000

    medians = {k: statistics.median(milliseconds(v) for _ in range(9)) for k, v in asked.items()}
    return ", ".join(f"{name} {each:.0f} ms" for name, each in medians.items())


def export(api, store):
    """Report the server's memory after a tenth of the rows, and at the end."""
    query(
        store,
        f"""{numbers(MOVES)} INSERT INTO onceward_audit
        SELECT effect, 100 + i, i, actor, from_state, to_state, reason, release, app, environment
        FROM n, (SELECT * FROM onceward_audit LIMIT 1) first""",
    )

    def megabytes():
        status = Path(f"/proc/{api.process.pid}/status").read_text()
        return int(re.search(r"VmRSS:\s+(\d+)", status)[1]) / 1024

    began, rows, samples = time.monotonic(), 0, [megabytes()]
    with api.stream("GET", "/v1/audit", params={"until": "2000-01-01T00:00:00Z"}) as response:
        for chunk in response.iter_bytes():
            rows += chunk.count(b"\n")
            samples.append(megabytes())
    assert rows == MOVES, rows
    early, seconds = max(samples[: len(samples) // 10]), time.monotonic() - began
    memory = (
        f"{samples[0]:.0f} MB before, {early:.0f} in the first tenth, {max(samples):.0f} at most"
    )
    return f"{seconds:.0f} s; {memory}"


if __name__ == "__main__":
    with running_postgres() as postgres, tempfile.TemporaryDirectory() as folder:
        stores = {"PostgreSQL": postgres.new_store(), "SQLite": f"sqlite:///{folder}/state.db"}
        for name, url in stores.items():
            env = {"ONCEWARD_DATABASE_URL": url}
            with served(folder, SHOP, **env) as first, served(folder, SHOP, **env) as second:
                print(f"{name}, from a review to the other replica's stream:", push(first, second))
                print(f"{name}, searching {SESSIONS:,} sessions:", search(first, url))
                print(f"{name}, the console:", views(first, url))
                print(f"{name}, exporting {MOVES:,} moves:", export(second, url), flush=True)
