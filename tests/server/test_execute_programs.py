"""What programs that were written for the original SDK expect of the Execute API."""

import pytest

from tests.support.serving import execution, fresh


def direct(me, tool, arguments, **task):
    task = {"type": "tool", "name": tool, "toolType": "MCP", "agentName": "Clerk"} | task
    tasks = [task, {"type": "tool", "name": "ignored"}]
    return execution(me, {"type": "tool_input", "content": arguments}, invoke={"tasks": tasks})


def upload(api, user, name, data):
    form = {"userReference": user, "uploadType": "sync"}
    return api.post("/attachments/upload", files={"file": (name, data)}, data=form)


def test_a_lone_session_reference_is_also_the_user(api):
    me = fresh()
    lone = {"sessionIdentity": [{"type": "sessionReference", "value": me}]}
    reply = api.ok("POST", "/runs/execute", execution("", "balance") | lone)
    assert (reply["sessionInfo"]["userReference"], reply["result"]["data"]["user"]) == (me, me)
    assert (
        api.execute(me, "balance")["sessionInfo"]["sessionId"] == reply["sessionInfo"]["sessionId"]
    )


@pytest.mark.heavy
def test_a_stream_of_messages_is_busy_and_then_idle_with_the_answer(relay):
    api, _ = relay
    options = {"stream": {"enable": True, "streamMode": "messages"}}
    options["debug"] = {"enable": True, "debugMode": "thoughts"}
    first, *middle, last = api.events("/runs/execute", execution(fresh(), "Hi", **options))
    assert (first["sessionInfo"]["status"], first["output"]) == ("busy", [])
    assert last["sessionInfo"]["status"] == "idle"
    assert last["sessionInfo"]["output"] == [{"type": "text", "content": "Noted."}]
    [thought] = [each for event in middle for each in event["debug"]]
    assert (thought["source"], thought["content"]) == ("Orchestrator", "For the clerk.")


def test_metadata_lasts_for_the_session_and_prompts_read_it_by_both_paths(relay):
    (api, model), me = relay, fresh()
    api.execute(me, "One", metadata={"plan": {"tier": "gold"}})
    api.execute(me, "Two")
    api.execute(me, "Three", metadata={"other": 1})
    api.execute(me, "Four", metadata={"plan": {"tier": "tin"}})
    api.execute(fresh(), "Another session")
    prompts = [each.body["messages"][0]["content"].split("\n")[0] for each in model.requests]
    assert prompts == [*["Tier gold, or gold."] * 3, "Tier tin, or tin.", "Tier , or ."]


@pytest.mark.parametrize("arguments", [{"number": 21}, '{"number": 21}'])
def test_a_direct_call_runs_the_first_task_with_no_orchestrator(relay, arguments):
    api, model = relay
    reply = api.ok("POST", "/runs/execute", direct(fresh(), "double", arguments))
    assert (reply["result"]["data"], reply["output"][0]["content"]) == (42, "42")
    assert model.requests == []


def test_a_direct_call_passes_its_guards(relay):
    (api, _), me = relay, fresh()
    asked = api.ok("POST", "/runs/execute", direct(me, "pay", {"amount": 5}))["result"]
    assert (asked["status"], asked["confirmation"]["preview"]) == (
        "needs_confirmation",
        {"amount": 5},
    )
    assert api.execute(me, "yes")["output"][0]["content"] == (
        "Noted.\nThis still waits for your approval:\namount: 5"
    )
    yes = {"type": "confirmation", "id": asked["confirmation"]["id"], "approve": True}
    assert api.execute(me, yes)["result"]["effects"][0]["state"] == "succeeded"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"agentName": "Clark"}, "Did you mean 'Clerk'"),
        ({"agentName": "Porter"}, "Porter"),
        ({"type": "agent"}, "tool"),
    ],
)
def test_a_task_that_names_no_tool_of_its_agent_is_refused(relay, change, cause):
    refused = relay[0].post(
        "/runs/execute", json=direct(fresh(), "double", {"number": 1}, **change)
    )
    assert (refused.is_client_error, cause in refused.text) == (True, True), refused.text


def test_a_file_is_switched_on_and_off_for_later_turns(relay):
    (api, model), me = relay, fresh()
    kept = upload(api, me, "Menu.TXT", b"Soup costs 4.").json()
    id = kept.pop("fileId")
    assert id.startswith("f-")
    assert kept == {
        "fileName": "Menu.TXT",
        "fileSize": 13,
        "extension": "txt",
        "uploadType": "sync",
    }

    def turn(**attachments):
        more = {"attachments": attachments} if attachments else {}
        [file] = api.execute(me, "Well?", **more)["sessionInfo"]["attachments"]
        assert (file["fileId"], file["fileName"]) == (id, "Menu.TXT")
        return file["isActive"], model.last.raw.count(b"Soup costs 4.")

    assert [turn(enable=True, includeFiles=[id]), turn()] == [(True, 1)] * 2
    assert [turn(enable=True, excludeFiles=[id]), turn()] == [(False, 0)] * 2
    assert [turn(includeFiles=[id]), turn(enable=False)] == [(True, 1), (False, 0)]


def test_a_file_serves_each_session_of_its_user_and_nobody_else(relay):
    (api, model), me = relay, fresh()
    included = {"includeFiles": [upload(api, me, "a.txt", b"Soup costs 4.").json()["fileId"]]}
    for _ in range(2):
        mine = {"sessionIdentity": [{"type": "userReference", "value": me}]}
        api.ok("POST", "/runs/execute", execution("", "Well?", attachments=included) | mine)
        assert b"Soup costs 4." in model.last.raw
    stranger = api.post("/runs/execute", json=execution(fresh(), "Well?", attachments=included))
    assert (stranger.json()["result"]["status"], len(model.requests)) == ("error", 2)
    assert "a.exe" in upload(api, me, "a.exe", b"MZ").json()["error"]["message"]
    assert "userReference" in api.post("/attachments/upload", files={"file": ("a.txt", b"a")}).text
