import subprocess
import sys

import pytest

from tests.support.model_server import says
from tests.support.wires import asking, config


@pytest.fixture
def logged(core, server, monkeypatch, capsys):
    def lines(text="Hello there", **variables):
        for name, value in {"LOG_LEVEL": "debug", "LOG_COLORS": "false", **variables}.items():
            monkeypatch.setenv(name, value)
        server.reply(says(text))
        list(core.send_request_stream(asking(text), config(server)))
        return capsys.readouterr().err.splitlines()

    return lines


def test_the_level_and_scope_choose_lines(logged):
    assert logged(LOG_LEVEL="INFO") == []
    assert {"[core]" in line for line in logged()} == {True, False}
    assert {"[provider]" in line for line in logged(LOG_SCOPE="provider")} == {True}


def test_log_data_chooses_fields(logged):
    assert not any("=" in line for line in logged(LOG_DATA=""))
    text = "\n".join(logged(LOG_DATA="partials"))
    assert "partials=" in text
    assert "chunk=" not in text


@pytest.mark.parametrize(
    ("condition", "count"),
    [
        ("messages[0].role:equals:user", 2),
        ("messages[0].role:equals:system", 0),
        ("messages[0].content:contains:there,native_messages:exists", 1),
        ("chunk.choices[0].delta.content:nonempty,partials:nonempty", 3),
    ],
)
def test_filters_choose_lines(logged, condition, count):
    assert len(logged(LOG_FILTER=condition)) == count


@pytest.mark.parametrize(
    ("condition", "cause"),
    [("chunk:bigger", "is not PATH:exists"), ("chunk[:exists", "is not a JSONPath")],
)
def test_a_malformed_filter_says_what_is_wrong(logged, condition, cause):
    first, *rest = logged(LOG_FILTER=condition)
    assert cause in first
    assert rest


def test_colours_can_be_switched(logged):
    assert "\x1b[" not in logged()[0]
    assert "\x1b[" in logged(LOG_COLORS="1")[0]


def test_the_key_is_never_printed(logged):
    text = "\n".join(logged("My key is sk-test-key"))
    assert "sk-test-key" not in text
    assert "My key is [redacted]" in text


def test_logging_that_is_off_loads_nothing():
    script = "import sys, agent_core.plugins, onceward.llm.logging as log\n"
    script += "print(log.logger('DEBUG', {}), {'structlog', 'aiohttp'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "None set()\n"
