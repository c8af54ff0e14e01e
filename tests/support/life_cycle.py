"""An app from `package` to `undeploy`, by the command line alone."""

import re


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
    assert "with -n: draft or prod" in project.refused("rollback")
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
