"""A sandbox that runs a pod for each release and replica, behind a Service and a NetworkPolicy.

The objects are owned by the replica's own pod, so the cluster deletes them when that pod goes.

`Cluster` is written on aiohttp, since it needs only three kinds of request: apply an object, delete
by label, and list pods. Each client library would add seven packages or more. The lightest is
`lightkube`, which is the one to consider if this module comes to need more of the API.
"""

import os
import socket
import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import orjson

from onceward._base.json_values import Json
from onceward.errors import config_error
from onceward.platform.sandboxes.base import Sandbox, SandboxInstance, SandboxSpec
from onceward.sandbox import protocol

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
PORT = 8080
NOBODY = 65534
_RESOURCES = {  # Created in this order, so that no pod runs before its NetworkPolicy exists.
    "NetworkPolicy": ("networking.k8s.io/v1", "networkpolicies"),
    "Secret": ("v1", "secrets"),
    "Service": ("v1", "services"),
    "Deployment": ("apps/v1", "deployments"),
}
_FATAL_REASONS = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "CrashLoopBackOff")


class Cluster:
    """A client of the Kubernetes API server that signs in with the pod's service account."""

    def __init__(self, account: Path = ACCOUNT, env: Mapping[str, str] = os.environ) -> None:
        if not (host := env.get("KUBERNETES_SERVICE_HOST")) or not account.exists():
            raise config_error(
                ["The kubernetes sandbox works only when the platform itself runs in a pod."]
            )
        self.namespace = (account / "namespace").read_text().strip()
        self._account = account
        self._url = (
            f"https://{f'[{host}]' if ':' in host else host}:{env['KUBERNETES_SERVICE_PORT']}"
        )
        self._tls = ssl.create_default_context(cafile=account / "ca.crt")

    async def call(
        self, method: str, version: str, path: str, body: Json | None = None, **query: str
    ) -> Json:
        """Send a request for `path` in the pod's namespace, and return the JSON reply.

        `version` is an API version, such as `apps/v1`. Raises an OncewardError if the server
        refuses the request or does not answer.
        """
        group = "api" if version == "v1" else "apis"
        url = f"{self._url}/{group}/{version}/namespaces/{self.namespace}/{path}"
        token = (self._account / "token").read_text().strip()  # The cluster rotates the token.
        headers = {
            "authorization": f"Bearer {token}",
            "content-type": "application/apply-patch+yaml",
        }
        data = orjson.dumps(body) if body else None
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(30)) as client,
                client.request(
                    method, url, params=query, data=data, headers=headers, ssl=self._tls
                ) as response,
            ):
                reply: Json = await response.json()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise config_error([f"Kubernetes gave no answer: {error}"]) from None
        if not response.ok:
            raise config_error([f"Kubernetes refused {method} {path}: {reply.get('message')}"])
        return reply

    async def apply(self, manifest: Json) -> None:
        """Create or update an object with server-side apply."""
        version, plural = _RESOURCES[manifest["kind"]]
        path = f"{plural}/{manifest['metadata']['name']}"
        await self.call("PATCH", version, path, manifest, fieldManager="onceward", force="true")

    async def remove(self, selector: str) -> None:
        """Delete the sandbox objects of every kind that match a label selector."""
        for version, plural in reversed(_RESOURCES.values()):
            await self.call("DELETE", version, plural, labelSelector=selector)


@dataclass
class KubernetesSandbox(Sandbox):
    """Runs each app in a pod of `image` that is limited to `megabytes` of memory."""

    cluster: Cluster
    image: str
    megabytes: int
    has_network: bool = False
    runtime_class: str | None = None
    replica: str = socket.gethostname()
    """The name of the pod in which this replica of the platform runs."""
    replica_uid: str | None = None
    """The UID of the replica's pod. If it is given, that pod owns the sandboxes' objects."""
    notice = "Apps run in pods. Their isolation rests on the cluster enforcing NetworkPolicy."

    async def prepare(self) -> None:
        await self.cluster.remove(f"onceward/replica={self.replica}")

    async def start(self, spec: SandboxSpec) -> SandboxInstance:
        instance = _Pod(self.cluster, f"app-{spec.name}")
        try:
            for manifest in self.objects(spec):
                await self.cluster.apply(manifest)
        except BaseException:
            await instance.stop()
            raise
        return instance

    def objects(self, spec: SandboxSpec) -> list[Json]:
        """Return the manifests of one sandbox, in the order in which they must be applied."""
        name = f"app-{spec.name}"
        own = {"onceward/sandbox": name}
        metadata: Json = {"name": name, "labels": own | {"onceward/replica": self.replica}}
        if self.replica_uid:
            owner = {
                "apiVersion": "v1",
                "kind": "Pod",
                "name": self.replica,
                "uid": self.replica_uid,
            }
            metadata["ownerReferences"] = [owner]
        platform = {"podSelector": {"matchLabels": {"app.kubernetes.io/name": "onceward"}}}
        template = {"metadata": {"labels": own}, "spec": self._pod(name)}
        contents: Json = {
            "NetworkPolicy": {
                "spec": {
                    "podSelector": {"matchLabels": own},
                    "policyTypes": ["Ingress", "Egress"],
                    "ingress": [{"from": [platform], "ports": [{"port": PORT}]}],
                    "egress": [{}] if self.has_network else [],
                }
            },
            "Secret": {"stringData": {protocol.KEY: spec.key}},
            "Service": {"spec": {"selector": own, "ports": [{"port": PORT}]}},
            "Deployment": {
                "spec": {"replicas": 1, "selector": {"matchLabels": own}, "template": template}
            },
        }
        return [
            {"apiVersion": version, "kind": kind, "metadata": metadata, **contents[kind]}
            for kind, (version, _) in _RESOURCES.items()
        ]

    def _pod(self, name: str) -> Json:
        memory = {"memory": f"{self.megabytes}Mi"}
        env = {"HOME": "/tmp", "PYTHONUNBUFFERED": "1", protocol.LISTEN: f"0.0.0.0:{PORT}"}
        container = {
            "name": "app",
            "image": self.image,
            "command": ["python", *protocol.COMMAND],
            "env": [{"name": name, "value": value} for name, value in env.items()],
            "envFrom": [{"secretRef": {"name": name}}],
            "readinessProbe": {"tcpSocket": {"port": PORT}, "periodSeconds": 1},
            "resources": {"limits": memory, "requests": {"cpu": "50m", "memory": "128Mi"}},
            "volumeMounts": [{"name": "scratch", "mountPath": "/tmp"}],
            "securityContext": {
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": True,
                "capabilities": {"drop": ["ALL"]},
            },
        }
        user = {"runAsNonRoot": True, "runAsUser": NOBODY, "runAsGroup": NOBODY}
        return {
            "containers": [container],
            "volumes": [{"name": "scratch", "emptyDir": {"sizeLimit": "4Gi"}}],
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "securityContext": user | {"seccompProfile": {"type": "RuntimeDefault"}},
        } | ({"runtimeClassName": self.runtime_class} if self.runtime_class else {})


class _Pod(SandboxInstance):
    """A sandbox's pod, which the platform reaches through the pod's Service."""

    has_site_packages = False

    def __init__(self, cluster: Cluster, name: str) -> None:
        self.url = f"http://{name}.{cluster.namespace}.svc:{PORT}"
        self._cluster = cluster
        self._selector = f"onceward/sandbox={name}"

    def connector(self) -> aiohttp.BaseConnector:
        return aiohttp.TCPConnector(limit=0, force_close=True)

    async def failure(self) -> str | None:
        pods = (await self._cluster.call("GET", "v1", "pods", labelSelector=self._selector))[
            "items"
        ]
        states = (
            each["state"] for pod in pods for each in pod["status"].get("containerStatuses", ())
        )
        reasons = (state.get("waiting", {}).get("reason") for state in states)
        return next(
            (f"its pod is in {reason}" for reason in reasons if reason in _FATAL_REASONS), None
        )

    async def stop(self) -> None:
        await self._cluster.remove(self._selector)
