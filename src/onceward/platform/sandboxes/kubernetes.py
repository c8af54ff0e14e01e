"""A pod for each release and replica, behind a Service and a NetworkPolicy.

The objects belong to the replica's own pod, so the cluster removes them if that goes.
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
from onceward.platform.sandboxes.base import Box, Order, Sandbox
from onceward.sandbox import protocol

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
PORT = 8080
NOBODY = 65534
_RESOURCES = {  # in the order that they are made, so that no pod runs before its policy
    "NetworkPolicy": ("networking.k8s.io/v1", "networkpolicies"),
    "Secret": ("v1", "secrets"),
    "Service": ("v1", "services"),
    "Deployment": ("apps/v1", "deployments"),
}
_HOPELESS = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "CrashLoopBackOff")


class Cluster:
    """The API server, as a pod's service account reaches it."""

    def __init__(self, account: Path = ACCOUNT, env: Mapping[str, str] = os.environ) -> None:
        if not (host := env.get("KUBERNETES_SERVICE_HOST")) or not account.exists():
            raise config_error(["The kubernetes sandbox works only from a pod of that cluster."])
        self.namespace = (account / "namespace").read_text().strip()
        self._account = account
        self._url = (
            f"https://{f'[{host}]' if ':' in host else host}:{env['KUBERNETES_SERVICE_PORT']}"
        )
        self._tls = ssl.create_default_context(cafile=account / "ca.crt")

    async def call(
        self, method: str, version: str, path: str, body: Json | None = None, **query: str
    ) -> Json:
        group = "api" if version == "v1" else "apis"
        url = f"{self._url}/{group}/{version}/namespaces/{self.namespace}/{path}"
        token = (self._account / "token").read_text().strip()  # it rotates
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

    async def apply(self, made: Json) -> None:
        version, plural = _RESOURCES[made["kind"]]
        path = f"{plural}/{made['metadata']['name']}"
        await self.call("PATCH", version, path, made, fieldManager="onceward", force="true")

    async def remove(self, selector: str) -> None:
        for version, plural in reversed(_RESOURCES.values()):
            await self.call("DELETE", version, plural, labelSelector=selector)


@dataclass
class KubernetesSandbox(Sandbox):
    cluster: Cluster
    image: str
    megabytes: int
    has_network: bool = False
    runtime_class: str | None = None
    replica: str = socket.gethostname()
    replica_uid: str | None = None
    notice = "Apps run in pods. Their isolation rests on the cluster enforcing NetworkPolicy."

    async def prepare(self) -> None:
        await self.cluster.remove(f"onceward/replica={self.replica}")

    async def start(self, order: Order) -> Box:
        box = _Pod(self.cluster, f"app-{order.name}")
        try:
            for made in self.objects(order):
                await self.cluster.apply(made)
        except BaseException:
            await box.stop()
            raise
        return box

    def objects(self, order: Order) -> list[Json]:
        name = f"app-{order.name}"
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
            "Secret": {"stringData": {protocol.KEY: order.key}},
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


class _Pod(Box):
    has_site = False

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
        return next((f"its pod is in {reason}" for reason in reasons if reason in _HOPELESS), None)

    async def stop(self) -> None:
        await self._cluster.remove(self._selector)
