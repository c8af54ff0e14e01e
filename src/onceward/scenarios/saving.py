"""From a stored session's timeline to a scenario, with the replies that its model gave."""

from onceward._base.json_values import Json


def scenario_of(timeline: list[Json]) -> tuple[Json, list[Json]]:
    steps: list[Json] = []
    replies = []
    for event in timeline:
        match event:
            case {"type": "turn"}:
                steps.append({"cancel": True, "expect": {}})
            case {"type": "user" | "invoke"} if steps:
                steps[-1] = _action(event) | {"expect": {}}
            case {"type": "tool", "arguments": given, "state": "succeeded" | "failed"} if steps:
                call = {event["name"]: given} if given else event["name"]
                steps[-1]["expect"].setdefault("tools", []).append(call)
            case {"type": "model" | "orchestrator"} if not event.get("isCode"):
                replies.append({"text": event["text"], "calls": event.get("calls", [])})
            case {"type": "result"} if steps:
                steps[-1]["expect"] = {"status": str(event["name"])} | steps[-1]["expect"]
    return {"steps": steps}, replies


def _action(event: Json) -> Json:
    if event["type"] == "invoke":
        return {"invoke": event["name"], "arguments": event["arguments"]}
    if event.get("answers", "").startswith("eff_"):
        return {"confirm": event["text"] == "approved"}
    return {"choose" if "answers" in event else "say": event["text"]}
