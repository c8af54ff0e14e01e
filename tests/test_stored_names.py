"""Names that are stored or hashed. Renaming one would strand what users have stored."""

from dataclasses import fields
from typing import get_args

from onceward.definition import rules
from onceward.session import events
from onceward.session.model_history import ModelHistory
from onceward.session.state import SNAPSHOT_VERSION, Pause, Progress, State
from onceward.turn.request import Input


def names(listed):
    return set(listed.split())


def test_an_event_is_stored_under_its_class_name():
    assert {kind.__name__ for kind in get_args(events.Event)} >= names(
        "TurnStarted ContextReplaced UserSaid MessageWithdrawn HandedBack TaskBegan Planned "
        "PromptFilled ToolsOffered Compacted Recapped ModelReplied CallAdded Asked Answered "
        "CallStarted CallFinished OutcomeLearned Dropped Noted Forgot Bound HandedOff StaffSaid "
        "Released TurnEnded"
    )


def test_a_request_is_hashed_by_its_class_name_and_the_order_of_its_fields():
    assert {kind.__name__: [f.name for f in fields(kind)] for kind in get_args(Input)} == {
        "Chat": ["message", "attachments"],
        "Invoke": ["tool", "arguments"],
        "Select": ["selection_id", "choice"],
        "Confirm": ["confirmation_id", "approve"],
        "Cancel": [],
    }


def test_a_tool_is_hashed_by_the_field_names_of_its_rules():
    hashed = {
        rules.Rules: "depends_on selection navigates_to references response binds bound",
        rules.Dependency: "tool when arguments select map ttl_ms",
        rules.Selection: "items_path id_path label_path facts id_sensitive match",
        rules.Match: "input_path item_path",
        rules.Navigation: "tool arguments map",
        rules.References: "publish consume",
        rules.Publication: "name path ttl_ms",
        rules.Source: "source path tool value generator",
        rules.Confirmation: "required ttl_ms preview",
        rules.Review: "when",
        rules.Threshold: "path above",
        rules.Response: "output_schema private_fields instructions model_view",
        rules.ModelView: "path max_items max_chars include",
    }
    for rule, listed in hashed.items():
        assert rule.model_fields.keys() >= names(listed), rule


def test_the_fields_of_a_snapshot_change_only_with_its_version():
    found = [{f.name for f in fields(part)} for part in (State, Progress, Pause, ModelHistory)]
    assert (SNAPSHOT_VERSION, found) == (
        7,
        [
            names(
                "context threads queue pause in_flight unsettled notes bindings is_handed_off turn "
                "metadata files"
            ),
            names(
                "started_at presentation steps owes_reply detour reply typed has_asked approved "
                "results seen seen_before"
            ),
            names("question calls presentation"),
            names("messages passages facts tools summary recap has_dropped had_trial _memo"),
        ],
    )
