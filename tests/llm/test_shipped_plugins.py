import pytest

from agent_core import ConfigError
from agent_core.plugins import CalculatorTool, FileReferenceFeature
from tests.support.model_server import call


def calculate(core, expression):
    core.register_tool(CalculatorTool)
    return core.execute_tool_calls([call("calculator", {"expression": expression})], {})[0]


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("(2 + 3) * sqrt(16)", "20.0"),
        (" 1 + 2^10", "1025"),
        ("round(pi, 2)", "3.14"),
        ("-7 // 2", "-4"),
    ],
)
def test_the_calculator_calculates(core, expression, value):
    assert calculate(core, expression)["content"] == value


@pytest.mark.parametrize(
    "expression",
    [
        *(
            "1/0",
            "9**9**9",
            "sqrt(-1)",
            "(-1)**0.5",
            "round(1, -10**9)",
            "2 +",
            "",
            "1;2",
            "pi.real",
        ),
        *(
            "__import__('os')",
            "'a' * 10**9",
            "[1] * 9",
            "sqrt",
            "1e999",
            "-" * 900 + "1",
            "1+" * 600,
        ),
    ],
    ids=lambda expression: expression[:20],
)
def test_the_calculator_refuses_all_else(core, expression):
    assert calculate(core, expression)["metadata"]["is_error"]


@pytest.fixture
def files(core, tmp_path):
    root = tmp_path / "root"
    (root / "notes").mkdir(parents=True)
    (root / "notes/to do.md").write_bytes("\ufeff```\r\nMilk\r\n".encode())
    (root / ".env").write_text("KEY=1")
    (tmp_path / "outside.txt").write_text("private")
    (root / "new-link").symlink_to(tmp_path / "outside.txt")
    core.register_feature(FileReferenceFeature)
    return {"file_reference_root": str(root)}


def test_a_path_completes_and_then_becomes_the_files_text(core, files):
    (folder,) = core.get_completions(files, "Read @N")
    assert (folder["replacement"], folder["start"], folder["display"]) == ("@notes/", 5, "notes/")
    assert core.apply_feature_completion(files, "Read @N", folder) == "@notes/"
    (file,) = core.get_completions(files, "Read @notes/to d")
    snippet = core.apply_feature_completion(files, "Read @notes/to d", file)
    assert snippet == "@notes/to do.md\n````\n```\nMilk\n````\n"


@pytest.mark.parametrize("text", ["@../", "@/", "@.e", "@new", "mail@no", "@nowhere/"])
def test_nothing_hidden_or_outside_the_root_is_offered(core, files, text):
    assert core.get_completions(files, text) == []


@pytest.mark.parametrize("path", ["@../outside.txt", "@new-link", "@.env"])
def test_nothing_hidden_or_outside_the_root_is_read(core, files, path):
    assert core.apply_feature_completion(files, "", {"replacement": path}) == path


def test_a_huge_file_is_refused(core, files, tmp_path):
    (tmp_path / "root/big").write_bytes(bytes(2**20 + 1))
    with pytest.raises(ConfigError, match="big is larger than 1 MB"):
        core.apply_feature_completion(files, "", {"replacement": "@big"})
