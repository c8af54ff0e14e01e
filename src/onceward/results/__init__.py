"""The values that Onceward returns: answers to calls, streamed events and the ledger's records."""

from onceward.results.answers import (
    AnyStatus,
    Confirmation,
    Meta,
    Notice,
    Option,
    Output,
    Result,
    Selection,
    SessionFile,
    Status,
)
from onceward.results.events import Question, SessionUpdate, StreamEvent
from onceward.results.records import (
    AuditEntry,
    Change,
    Effect,
    EffectPage,
    EffectRecord,
    EffectState,
    EffectView,
    InboxItem,
    InboxKind,
    StepRecord,
    StepView,
    UnmatchedCompletion,
)
from onceward.results.value import Error

__all__ = [
    "AnyStatus",
    "AuditEntry",
    "Change",
    "Confirmation",
    "Effect",
    "EffectPage",
    "EffectRecord",
    "EffectState",
    "EffectView",
    "Error",
    "InboxItem",
    "InboxKind",
    "Meta",
    "Notice",
    "Option",
    "Output",
    "Question",
    "Result",
    "Selection",
    "SessionFile",
    "SessionUpdate",
    "Status",
    "StepRecord",
    "StepView",
    "StreamEvent",
    "UnmatchedCompletion",
]
