"""Turns a stored session into a scenario."""

from onceward._base.json_values import Json


def scenario_of(timeline: list[Json]) -> tuple[Json, list[Json]]:
    """Return a scenario that repeats a session's timeline, and the replies that the model gave."""
    steps: list[Json] = []
    replies = []
    for event in timeline:
        match event:
            case {"type": "turn"}:
                # A turn is a cancellation unless a `user` or `invoke` event follows.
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
