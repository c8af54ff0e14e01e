"""What hosted code can do, and who can reach it."""

import io
import re
import zipfile

import pytest

from onceward.workspace.archive import packed
from tests.support import documents
from tests.support.model_server import says
from tests.support.platforms import ADMIN, Project, invoke, probe, running_platform
from tests.support.programs import ROOT
from tests.support.serving import eventually, execution
from tests.support.stores import query

pytestmark = pytest.mark.heavy


@pytest.fixture(scope="module")
def deployed(platform, tmp_path_factory):
    project = probe(tmp_path_factory.mktemp("w") / "probe", platform)
    project.write("requirements.txt", "# none but ours\r\nonceward\r\n")
    wheel = {
        "tiny.py": b"",
        "tiny-1.dist-info/METADATA": b"Metadata-Version: 2.1\nName: tiny\nVersion: 1\n",
        "tiny-1.dist-info/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "tiny-1.dist-info/RECORD": b"",
    }
    (project.folder / "lib/tiny-1-py3-none-any.whl").write_bytes(packed(wheel))
    return project.deploy() | {"archive": project.archive(), "project": project}


@pytest.fixture
def api(platform, deployed):
    return platform.environment(deployed["appId"], key=deployed["appKey"])


def test_each_kind_of_code_runs_in_the_sandbox(api, platform, backend):
    invoke(api, "note", text="mine")
    seen = invoke(api, "look")["data"]
    assert (seen["memory"], seen["deps"], seen["exists"]) == (
        {"text": "mine"},
        {"length": 14},
        True,
    )
    assert seen["pid"] in platform.descendants()
    assert not re.search("KEY|HUSH", str(seen["env"]))
    assert invoke(api, "look", "another")["data"]["memory"] is None
    assert invoke(api, "imported", name="tiny")["data"] == "tiny"
    assert invoke(api, "get", url=backend.url)["data"] == 200
    assert "none but ours" in invoke(api, "search", query="none")["data"][0]["text"]
    assert invoke(api, "calculator", expression="6*7")["data"] == 42
    files = [("files", ("a.pdf", documents.pdf(None)))]
    assert "may be a scan" in api.post("/v1/sessions/s/attachments", files=files).text
    eventually(lambda: "printed [redacted]" in api.get("/logs").text)
    levels = {each["message"]: each["level"] for each in api.ok("GET", "/logs")}
    assert levels["Traceback (most recent call last):"] == "ERROR"
    assert levels["LookupError: only to be printed"] == "ERROR"
    assert levels["printed [redacted]"] == "INFO"
    assert b"hush-hush" not in b"".join(p.read_bytes() for p in platform.data.glob("platform.db*"))


def test_an_effect_ends_as_it_would_locally(api):
    endings = [invoke(api, "pay", how, how=how) for how in ("well", "refuse", "raise", "late")]
    assert [each["effects"][0]["state"] for each in endings] == [
        "succeeded",
        "failed",
        "unknown",
        "unknown",
    ]
    assert "KeyError" not in endings[2]["error"]["message"]
    [record] = api.ok("GET", "/v1/effects?userId=raise")["items"]
    assert record["error"]["message"].endswith("KeyError: 'x'")
    eventually(lambda: api.ok("GET", "/v1/effects?userId=late&state=succeeded")["items"])
    assert (
        api.post("../../../../../../undeploy/", json={"appId": "x", "purge": True}).status_code
        == 403
    )


def test_an_app_with_open_effects_is_not_purged(api, deployed):
    [effect] = invoke(api, "pay", "open", how="raise")["effects"]
    assert "open effects" in deployed["project"].refused("undeploy -f bin/app --purge")
    assert "succeeded" in deployed["project"].ok(f"effects --resolve {effect['id']} succeeded")


def test_a_key_opens_nothing_of_another_app(platform, deployed):
    other = Project("other", platform).deploy()
    stranger, mine = platform.client("", other["appKey"]), deployed["appId"]
    paths = platform.api.ok("GET", "/openapi.json")["paths"]
    routes = [(m, p) for p, ops in paths.items() for m in ops if "{" in p or "connections" in p]
    routes.append(("post", "/api/v2/apps/{app_id}/environments/draft/v1/sessions/s/chat"))
    for method, path in routes:
        path = re.sub("{.*?}", "draft", path.replace("{app_id}", mine))
        assert stranger.request(method, path).status_code == 401, path
    assert stranger.put(f"/api/v2/apps/{other['appId']}/connections/x").status_code == 401
    assert stranger.post("/deploy/", files={"archive": deployed["archive"]}).status_code == 403
    assert stranger.post("/undeploy/", json={"appId": mine}).status_code == 403
    assert stranger.post("/execute/", json=execution("s", "hi", appId=mine)).status_code == 403
    assert [app["id"] for app in stranger.ok("GET", "/api/v2/apps")] == [other["appId"]]
    own = execution("s", "add", appId=other["appId"], environment="draft")
    assert stranger.ok("POST", "/execute/", own)["output"][0]["content"].startswith(
        "Please enter a"
    )


def test_a_key_can_be_revoked(platform, deployed):
    project = deployed["project"]
    made = project.ok("keys create --label CI --json")
    client = platform.environment(deployed["appId"], key=made["key"])
    assert client.get("/v1/app").status_code == 200
    assert re.search(f"{made['id']} .* CI", project.ok("keys list"))
    project.ok(f"keys revoke {made['id']}")
    assert client.get("/v1/app").status_code == 401


def test_a_connection_is_only_for_the_models_of_the_apps_that_it_is_granted_to(
    platform, server, backend
):
    project = Project("modelled", platform)
    project.write(".env/local", "ONCEWARD_PROVIDER=openai\nONCEWARD_MODEL=m\n")
    project.edit("src/app.py", "$env.GREETING", "$env.CONNECTION_DEFAULT_CONNECTION_API_KEY")
    project.edit("src/app.py", "Model(name)", 'Model(name, connection="Default_Connection")')
    project.env["CONNECTION_DEFAULT_CONNECTION_BASE_URL"] = backend.url
    api = platform.environment(project.deploy()["appId"])
    project.ok(
        f"connections set Default_Connection --api-key sk-of-the-operator --base-url {server.url}"
    )
    project.ok("connections grant Default_Connection")
    server.reply(says("Hello."))
    assert api.call("s", "chat", message="Hi")["message"] == "Hello."
    assert server.last.headers["authorization"] == "Bearer sk-of-the-operator"
    assert "says: Hi, Ada" in invoke(api, "greet", name="Ada")["data"]
    assert "granted to modelled-" in project.ok("connections list")
    project.ok("connections grant Default_Connection --revoke")
    api.call("s", "chat", message="Hi")
    assert (len(server.requests), "authorization" in backend.last.headers) == (1, False)
    assert b"sk-of-the" not in b"".join(p.read_bytes() for p in platform.data.glob("platform.db*"))


def changed(archive, name, content=b"", mode=0o100644):
    with (
        zipfile.ZipFile(buffer := io.BytesIO(), "w") as new,
        zipfile.ZipFile(io.BytesIO(archive)) as old,
    ):
        for kept in (each for each in old.namelist() if each != name):
            new.writestr(kept, old.read(kept))
        entry = zipfile.ZipInfo(name)
        entry.external_attr = mode << 16
        new.writestr(entry, bytes(content), zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (("../x",), "'../x' leads outside"),
        (("/x",), "leads outside"),
        (("link", b"run.py", 0o120777), "'link' is a link"),
        pytest.param(("bomb", 501 * 2**20), "more than 500 MB", marks=pytest.mark.slow),
        (("application.config.json", b"{"), "application.config.json:1"),
        (("application.config.json", b'{"name": "x", "agents": 1}'), "agents: Input should be"),
        (("onceward.manifest.json", b'{"format": 2}'), "has format 2"),
        (("requirements.txt", b"--index-url x"), "cannot be installed"),
        (("requirements.txt", b"x @ file:///x.tar.gz"), "cannot be installed"),
        (None, "cannot be read as a ZIP"),
    ],
)
def test_a_bad_archive_is_refused_and_changes_nothing(platform, deployed, change, cause):
    before = platform.api.ok("GET", "/api/v2/apps")
    archive = changed(deployed["archive"], *change) if change else deployed["archive"][:-99]
    response = platform.api.post("/deploy/", files={"archive": archive})
    assert (response.status_code, cause in response.text) == (400, True), response.text
    assert platform.api.ok("GET", "/api/v2/apps") == before


def test_an_archive_of_format_1_still_runs(platform):
    stored = (ROOT / "tests/stored/app-v1.kar").read_bytes()
    api = platform.environment(
        platform.api.ok("POST", "/deploy/", files={"archive": stored})["appId"]
    )
    assert invoke(api, "greet", name="Ada")["data"] == "Your card number 1 says: Hi, Ada!"


ANNOTATED_APP = '''
from typing import Annotated

from agenticai_core.designtime.models import Agent, App, Tool


@Tool.register(effect="side-effect")
def pay(cents: Annotated[int, "In cents"]):
    """Pay a fee."""
    return {"paid": cents}


app = App(name="Fees", agents=[Agent(name="Clerk", tools=[pay])])
'''


def test_an_approval_of_the_first_release_survives_packaging_the_app_again(platform):
    project = Project("fees", platform)
    project.write("src/app.py", ANNOTATED_APP)
    api = platform.environment(project.deploy()["appId"])
    asked = api.call("s", "invoke", tool="pay", arguments={"cents": 5})["confirmation"]

    store = f"sqlite:///{platform.data}/platform.db"
    [(new,)] = query(store, f"SELECT fingerprint FROM onceward_ledger WHERE id = '{asked['id']}'")
    old = "439a9a522edde259011e2248fe48311e"  # as that release computed it
    for table, column in ("ledger", "fingerprint"), ("ledger", "frozen"), ("journal", "data"):
        query(store, f"UPDATE onceward_{table} SET {column} = replace({column}, '{new}', '{old}')")

    project.deploy()
    assert api.call("s", "confirm", confirmationId=asked["id"])["data"] == {"paid": 5}


@pytest.mark.slow
def test_the_platform_reaches_no_private_address_for_an_app(tmp_path, backend, server):
    proxy = {"http_proxy": server.url, "HTTP_PROXY": server.url}
    with running_platform(tmp_path, **proxy) as platform:
        project = probe("probe", platform)
        http = (
            f'Tool(name="http", type="customTool", request=dict(method="GET", url="{backend.url}"))'
        )
        mcp = f'Tool(name="mcp", server="{backend.url}", effect="read-only", properties=[])'
        project.edit("src/app.py", "others = [", f"others = [{http}, {mcp}, ")
        project.edit(
            "src/app.py",
            "    lifespan=",
            '    ai_model=dict(provider="openai", model="m"),\n    lifespan=',
        )
        project.env["OPENAI_BASE_URL"] = backend.url
        api = platform.environment(project.deploy()["appId"])
        results = [
            invoke(api, "get", url=backend.url.replace("127.0.0.1", host))
            for host in ("127.0.0.1", "localhost")
        ]
        results += [invoke(api, "http"), invoke(api, "mcp"), api.call("s", "chat", message="Hi")]
        for result in results:
            assert "not one that apps may reach" in result["error"]["message"]
        api.execute("r", "Hi", isAsync=True, callbackUrl=backend.url)
        eventually(lambda: api.get("/metrics").text.count('MODEL_UNAVAILABLE",status="error"} 2'))
    assert backend.requests == server.requests == []


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_gvisor_keeps_a_tool_to_itself(tmp_path, backend):
    flags = "--sandbox", "gvisor", "--sandbox-memory", "400", "--allow-network", "127.0.0.1/32"
    with running_platform(tmp_path, *flags) as platform:
        first = probe("first", platform)
        first.write("private.txt", "the first app's")
        one, two = (
            platform.environment(p.deploy()["appId"]) for p in (first, probe("second", platform))
        )
        invoke(one, "note", text="private")
        assert invoke(one, "look", path="private.txt")["data"]["exists"]
        hidden = [platform.data / "platform.db", platform.data / "secret.key", "private.txt"]
        hidden += [first.folder.resolve() / "private.txt", f"/proc/{platform.process.pid}/environ"]
        for path in hidden:
            assert not (seen := invoke(two, "look", path=str(path))["data"])["exists"], path
        assert (seen["memory"], seen["uid"], ADMIN in str(seen)) == (None, 65534, False)
        assert not invoke(two, "look", path=str(ROOT / "src/onceward/llm/core.py"))["data"][
            "can_write"
        ]
        assert invoke(two, "get", url=backend.url)["data"] == 200
        assert invoke(two, "swell", megabytes=50)["data"] == 50
        assert invoke(two, "swell", megabytes=600)["error"]["code"] == "TOOL_FAILED"
        assert invoke(one, "look")["data"]["memory"] == {"text": "private"}
        eventually(lambda: invoke(two, "look")["data"], 60)
