"""`init`, `config` and `package`."""

import os
from pathlib import Path

import pytest

from onceward.errors import OncewardError
from onceward.workspace.archive import Archive
from onceward.workspace.client import Client
from onceward.workspace.folder import variables_in
from tests.support.model_server import DROP, unused_port
from tests.support.platforms import Project
from tests.support.programs import onceward


@pytest.fixture
def project():
    return Project("shop")


@pytest.mark.heavy
def test_a_new_workspace_runs_at_once_with_its_chosen_variables(project):
    assert "1 + 2 = 3" in project.run("chat", typed="add\n1\n2").stdout
    project.edit(".env/dev", "Hello", "Hey")
    assert "Did you mean 'dev'" in project.refused("config -u deb")
    project.ok("config -u dev")
    assert "Hey, Ada" in project.run("chat", typed="greet\nAda\ny").stdout
    project.env["GREETING"] = "Yo"
    assert "Yo, Ada" in project.run("chat", typed="greet\nAda\ny").stdout
    assert "is not empty" in onceward("init", "shop").stderr


def test_fault_23_an_env_file_as_people_save_it():
    text = "\ufeffexport A=1\r\nPASSWORD=\"foo$bar\"\r\n# note\r\nX='a${b}c'\r\nY=${A} # why\r\n"
    Path("env").write_bytes(text.encode())
    assert variables_in(Path("env")) == {
        "A": "1",
        "PASSWORD": "foo$bar",
        "X": "a${b}c",
        "Y": "${A}",
    }


@pytest.mark.heavy
def test_an_archive_is_reproducible_and_holds_no_state(project):
    first = project.archive()
    for name in (".git/config", "venv/pyvenv.cfg", "shop.db", "prod.env", "src/__pycache__/x.pyc"):
        (project.folder / name).parent.mkdir(exist_ok=True)
        project.write(name, "x")
    os.utime(project.folder / "run.py", (0, 0))
    assert project.archive() == first
    assert [name for name in Archive(first).names if not name.startswith("src/")] == [
        "application.config.json",
        "onceward.manifest.json",
        "requirements.txt",
        "run.py",
    ]
    assert Archive(first).manifest.variables == ("GREETING",)
    assert (project.folder / "bin/app/application.config.json").exists()


@pytest.mark.heavy
def test_a_secret_from_env_is_never_packaged(project):
    project.write(".env/local", 'SHOP_TOKEN=t0"p-secret')
    project.edit("src/app.py", '"$env.GREETING"', 'os.environ["SHOP_TOKEN"]')
    assert "application.config.json holds the value of SHOP_TOKEN" in project.refused(
        "package -o a"
    )
    (project.folder / "src/link").symlink_to("../.env/local")
    assert "is a link" in project.refused("package -o a")
    assert not (project.folder / "bin").exists()


def test_a_platform_that_is_not_there_is_named(project):
    project.env = {"KORE_HOST": f"http://127.0.0.1:{unused_port()}", "APP_API_KEY": "k"}
    assert "gave no answer" in project.refused("status -a app -n prod")


@pytest.mark.heavy
def test_saved_conversations_are_not_packaged(project):
    project.write("scenarios/ada.yaml", "steps:\n  - say: My card is 4111\n")
    project.write("scenarios/ada.replies.json", '["Your card is 4111"]')
    project.write("scenarios/pricing.yaml", "gold: 5\n")
    assert [n for n in Archive(project.archive()).names if "scenarios" in n] == [
        "scenarios/pricing.yaml"
    ]


@pytest.mark.heavy
@pytest.mark.parametrize("line", ["requests=>2", "-e .", "https://example.com/a.whl"])
def test_a_malformed_requirement_is_refused_when_it_is_packaged(project, line):
    project.write("requirements.txt", f"\ufeff# ours\r\nrich>=13  # colours\r\n{line}\r\n")
    assert f"requirements.txt: {line!r} cannot be installed" in project.refused("package -o a")


@pytest.mark.heavy
def test_config_leaves_a_copy_as_the_default_and_loses_no_edits(project):
    env = project.folder / ".env"
    for name in ("dev", "staging"):
        project.ok(f"config -u {name}")
        assert (env / "default").read_text() == (env / name).read_text()
    project.write(".env/default", "MINE=1")
    project.ok("config -u prod")
    assert [path.read_text() for path in env.glob("default.*")] == ["MINE=1"]


def test_help_has_a_short_option(project):
    assert "publish" in project.ok("-h")


def test_deploy_warns_of_an_archive_that_is_older_than_the_code():
    project = Project("shop")
    project.archive()
    project.env = {"ONCEWARD_HOST": f"http://127.0.0.1:{unused_port()}", "APP_API_KEY": "k"}
    assert "older copies" not in project.refused("deploy -f bin/app/application.kar")
    project.edit("src/tools/add.py", "Add two", "Sum two")
    said = project.refused("deploy -f bin/app/application.kar")
    assert "older copies of src/tools/add.py. Run `package` again." in said


def test_a_change_whose_reply_is_lost_may_have_been_made(server, monkeypatch):
    monkeypatch.setenv("ONCEWARD_HOST", server.url)
    monkeypatch.setenv("APP_API_KEY", "the-key")
    server.reply(DROP)
    with pytest.raises(OncewardError, match="It may have done what was asked"):
        list(Client().events("/confirm", {}))
