"""Against a real API server. No pod runs: the pod's command is run as a plain process."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack

import aiohttp
import pytest

from onceward.platform.sandbox_keeper import SandboxContents, SandboxKeeper
from onceward.platform.sandboxes.base import SandboxInstance, SandboxSpec
from onceward.platform.sandboxes.kubernetes import Cluster, KubernetesSandbox
from onceward.sandbox import protocol
from onceward.workspace.archive import Archive
from tests.support.model_server import unused_port
from tests.support.platforms import Project
from tests.support.programs import CACHE, ROOT, listening, program
from tests.support.serving import eventually

pytestmark = pytest.mark.heavy

BIN = CACHE / "kubernetes/bin"
KINDS = "deployments,services,secrets,networkpolicies"


@pytest.fixture
def kubectl(tmp_path):
    etcd, peer, port = (unused_port() for _ in range(3))
    subprocess.run(["openssl", "genrsa", "-out", "sa.key", "2048"], check=True, capture_output=True)
    (tmp_path / "tokens.csv").write_text("admin,admin,1,system:masters\n")
    store = [
        program("etcd", BIN),
        "--unsafe-no-fsync",
        f"--listen-peer-urls=http://127.0.0.1:{peer}",
    ]
    store += [f"--{way}-client-urls=http://127.0.0.1:{etcd}" for way in ("listen", "advertise")]
    flags = f"""--etcd-servers=http://127.0.0.1:{etcd} --bind-address=127.0.0.1 --secure-port={port}
        --advertise-address=127.0.0.1 --cert-dir=certs --token-auth-file=tokens.csv
        --authorization-mode=RBAC --endpoint-reconciler-type=none --service-account-issuer=test
        --service-account-key-file=sa.key --service-account-signing-key-file=sa.key
        --service-cluster-ip-range=10.0.0.0/24 --disable-admission-plugins=ServiceAccount"""

    def kubectl(line, typed=None, check=True):
        where = [
            f"--server=https://127.0.0.1:{port}",
            "--certificate-authority=certs/apiserver.crt",
        ]
        command = [
            program("kubectl", BIN),
            *where,
            "--token=admin",
            "--cache-dir=cache",
            "-n",
            "onceward",
        ]
        env = os.environ | {"KUBECONFIG": os.devnull}
        done = subprocess.run(
            [*command, *line.split()],
            input=typed,
            env=env,
            text=True,
            capture_output=True,
            check=False,
        )
        assert not check or (done.returncode, done.stderr) == (0, ""), done.stderr
        return done.stdout if check else done

    quiet = {"stderr": subprocess.DEVNULL}
    with (
        listening(store, etcd, **quiet),
        listening([program("kube-apiserver", BIN), *flags.split()], port, **quiet) as server,
    ):
        eventually(lambda: kubectl("get --raw /readyz", check=False).returncode == 0, 60)
        kubectl.port = port
        yield kubectl
        server.kill()


async def test_the_manifests_apply_and_the_sandbox_keeps_its_objects(kubectl, tmp_path):
    kubectl(f"apply --warnings-as-errors -f {ROOT / 'deploy/kubernetes.yaml'}")
    (account := tmp_path / "account").mkdir()
    (account / "token").write_text(kubectl("create token onceward"))
    (account / "namespace").write_text("onceward")
    (account / "ca.crt").write_text((tmp_path / "certs/apiserver.crt").read_text())
    env = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(kubectl.port)}
    sandbox = KubernetesSandbox(
        Cluster(account, env), "onceward:1", 512, replica="r1", replica_uid="u"
    )

    def ours():
        found = json.loads(kubectl(f"get {KINDS} -l onceward/replica=r1 -o json"))["items"]
        return {(each["kind"], each["metadata"]["name"]): each for each in found}

    first = await sandbox.start(order := SandboxSpec("one", "key", None, print))
    assert (len(ours()), await first.failure()) == (4, None)
    assert "egress" not in ours()["NetworkPolicy", "app-one"]["spec"]

    # A Deployment is only warned about, so its pod is put to the server as well.
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}}
    spec = ours()["Deployment", "app-one"]["spec"]["template"]["spec"]
    kubectl("create --dry-run=server -f -", json.dumps(pod | {"spec": spec}))
    lax = json.dumps(pod | {"spec": spec | {"securityContext": {}}})
    assert "PodSecurity" in kubectl("create --dry-run=server -f -", lax, check=False).stderr

    sandbox.runtime_class, sandbox.has_network = "gvisor", True
    await sandbox.start(order)
    assert (
        ours()["Deployment", "app-one"]["spec"]["template"]["spec"]["runtimeClassName"] == "gvisor"
    )
    assert ours()["NetworkPolicy", "app-one"]["spec"]["egress"] == [{}]

    await sandbox.start(SandboxSpec("two", "key", None, print))
    await first.stop()
    assert {name for _, name in ours()} == {"app-two"}
    await sandbox.prepare()
    assert ours() == {}
    assert "onceward" in kubectl("get deployments -o name")


class Plain(SandboxInstance):
    """What a kubelet would run, on loopback."""

    has_site_packages = False

    def __init__(self, order):
        *_, secret, _, deployment = KubernetesSandbox(None, "image", 512).objects(order)
        [container] = deployment["spec"]["template"]["spec"]["containers"]
        self._stack, port = ExitStack(), unused_port()
        env = {each["name"]: each["value"] for each in container["env"]} | secret["stringData"]
        env[protocol.LISTEN], self.url = f"127.0.0.1:{port}", f"http://127.0.0.1:{port}"
        self._stack.enter_context(
            listening([sys.executable, *container["command"][1:]], port, env=env)
        )

    def connector(self):
        return aiohttp.TCPConnector(force_close=True)

    async def failure(self):
        return None

    async def stop(self):
        self._stack.close()


async def test_the_pods_command_takes_its_app_and_requirements_from_the_platform(tmp_path):
    class Kubelet:
        async def start(self, order):
            self.instance = Plain(order)
            return self.instance

    project = Project("app")
    project.edit("src/tools/add.py", "    return f", "    import tiny\n    return tiny.WORD or f")
    (site := tmp_path / "site").mkdir()
    (site / "tiny.py").write_text("WORD = 'sent'")
    keeper = SandboxKeeper(kubelet := Kubelet(), lambda *_: None)
    opening = {"entry": "src/app.py", "tools": ["add"], "variables": {}}
    await keeper.start(SandboxContents(Archive(project.archive()), site, opening))
    try:
        call = {"tool": "add", "part": "run", "arguments": {"a": 1, "b": 2}, "timeout": 5}
        assert await keeper.call("run", call, 1) == "sent"
        async with aiohttp.request("POST", f"{kubelet.instance.url}/mcp") as stranger:
            assert stranger.status == 401
    finally:
        await keeper.stop()
