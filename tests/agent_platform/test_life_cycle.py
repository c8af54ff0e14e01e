"""From `init` to `undeploy`, by the command line alone."""

import re
import shutil

import pytest

from tests.support.platforms import Project, running_platform
from tests.support.programs import onceward

CONFIG = """
assistant: {name: Cards}
models: {routing: {provider: offline}}
tools:
  - id: greet
    tool: {description: Send a card, input_schema: {properties: {name: {}}, required: [name]}}
    request: {method: POST, url: $ENV:POST_OFFICE/cards}
    behavior: {effect: side-effect}
"""


def send_card(project):
    done = project.run("chat --remote", typed="greet\nAda\ny")
    assert "Do you approve" in done.stdout, done.stdout + done.stderr
    return done.stdout


def life_cycle(project, second_version):
    """What the user is told of a card: in version 1, in version 2, and after the rollback."""
    project.ok("config -u dev")
    project.ok("package -o app")
    deployed = project.ok("deploy -f bin/app/application.kar")
    app = re.search("App ID: (.*)", deployed)[1]
    project.env["APP_API_KEY"] = deployed.split()[-1]
    project.ok(f"publish -a {app} -n prod -d Live -e .env/prod")
    assert project.ok(f"status -a {app} -n prod") == "prod is running, with version 1.\n"
    assert re.search("SKIP greet: .* --allow-effects|PASS smoke test", project.ok("test"))
    said = [send_card(project)]

    project.edit(*second_version)
    assert project.deploy()["version"] == 2
    assert "with version 2" in project.ok("publish -n prod")
    said.append(send_card(project))
    assert "with version 1" in project.ok("rollback")
    said.append(send_card(project))
    assert project.ok("effects").count("greet succeeded") == 3
    assert project.ok("effects -n draft") == "No effects.\n"
    assert "A release has started" in project.ok("logs")

    project.ok("undeploy -f bin/app/application.kar")
    assert project.run("status").stdout == "prod is stopped, with version 1.\n"
    project.ok("publish -n prod")
    assert len(project.ok("effects --state succeeded --json")) == 3
    project.ok("undeploy -f bin/app --purge")
    assert "Send a key" in project.refused("status")
    return said


@pytest.mark.timeout(300)
@pytest.mark.parametrize("sandbox", ["process", pytest.param("gvisor", marks=pytest.mark.slow)])
def test_a_python_app(tmp_path, sandbox):
    assert onceward("init", "cards").returncode == 0
    with running_platform(tmp_path, "--sandbox", sandbox) as platform:
        project = Project("cards", platform)
        project.edit(".env/prod", "Hello", "Good day")
        first, second, third = life_cycle(project, ("src/tools/greet.py", "says", "reads"))
    assert "[Greet INFO: Card 1 is sent]" in first
    assert "card number 1 says: Good day, Ada!" in first
    assert "card number 2 reads: Good day, Ada!" in second
    assert "card number 3 says: Good day, Ada!" in third


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_a_config_app_on_postgres(tmp_path, postgres, backend):
    flags = "--allow-network", "127.0.0.1/32", "--database", postgres.new_store()
    with running_platform(tmp_path, *flags) as platform:
        project = Project("cards", platform)
        (project.folder / "src/app.py").unlink()
        shutil.rmtree(project.folder / "scenarios")
        project.write("config.yml", CONFIG)
        for name in ("dev", "prod"):
            project.write(f".env/{name}", f"POST_OFFICE={backend.url}/{name}")
        life_cycle(project, ("config.yml", "/cards", "/letters"))
    paths = [request.path for request in backend.requests]
    assert paths == ["/prod/cards", "/prod/letters", "/prod/cards"]
