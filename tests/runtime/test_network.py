"""Proxies, certificates and connections that are kept open."""

import asyncio
import base64
import ssl
import subprocess
import sys
from pathlib import Path

import pytest

from agenticai_core.designtime.models import LlmModel, Tool
from tests.support.apps import User, states
from tests.support.model_server import ModelServer, says, unused_port
from tests.support.programs import onceward, program


def paying(url, **request):
    request = {"method": "POST", "url": url, **request}
    return Tool(name="pay", type="customTool", effect="side-effect", request=request)


@pytest.mark.parametrize("kind", ["HTTP", "MCP", "inline"])
async def test_a_tunnel_that_the_proxy_refuses_has_failed(start, monkeypatch, caplog, kind):
    asked = []

    async def refuse(reader, writer):
        asked.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
        writer.close()

    url, effect = f"https://127.0.0.1:{unused_port()}/pay", {"name": "pay", "effect": "side-effect"}
    func = f"await fetch({url!r}, {{method: 'POST'}}).catch(() => {{ throw new ToolError('No.') }})"
    tool = {
        "HTTP": paying(url),
        "MCP": Tool(type="MCP", server=url, input_schema={"properties": {}}, **effect),
        "inline": Tool(
            type="inlineTool",
            code_type="javascript",
            func=func,
            allowed_hosts=["127.0.0.1"],
            **effect,
        ),
    }[kind]
    async with await asyncio.start_server(refuse, "127.0.0.1") as proxy:
        port = proxy.sockets[0].getsockname()[1]
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:password@127.0.0.1:{port}")
        assert states(await User(await start(tool)).do("pay")) == [("pay", "failed")]
    assert base64.b64encode(b"me:password") in asked[-1]
    assert "password" not in caplog.text


@pytest.mark.parametrize("is_bypassed", [False, True])
async def test_a_proxy_is_used_and_netrc_is_not(start, server, backend, monkeypatch, is_bypassed):
    Path("netrc").write_text("default login anonymous password from-netrc\n")
    monkeypatch.setenv("NETRC", "netrc")
    monkeypatch.setenv("HTTP_PROXY", backend.url)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1" if is_bypassed else "example.test")
    server.otherwise = backend.otherwise = says("Hello.")
    env = {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "the-key"}
    llm = LlmModel(provider="openai", model="m")
    user = User(await start(paying(server.url), ai_model=llm, model=None, env=env))
    assert (await user.chat("Hi")).message == "Hello."
    await user.do("pay")
    sent = (server if is_bypassed else backend).requests
    assert [each.headers.get("authorization") for each in sent] == ["Bearer the-key", None]
    assert sent[0].path.startswith(server.url) != is_bypassed


@pytest.mark.heavy
@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the store is not a file")
@pytest.mark.parametrize("is_installed", [False, True])
def test_a_certificate_in_the_systems_store_is_trusted(is_installed):
    made = ["-keyout", "key.pem", "-out", "ours.pem", "-addext", "subjectAltName=IP:127.0.0.1"]
    command = [
        program("openssl"),
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=t",
    ]
    subprocess.run([*command, *made], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("ours.pem", "key.pem")
    with ModelServer(context) as server:
        server.otherwise = says("Hello over TLS.")
        store = {"SSL_CERT_FILE": "ours.pem"} if is_installed else {}
        said = onceward("demo", typed="Hi\n", OPENAI_BASE_URL=server.url, **store).stdout
    assert ("Hello over TLS." if is_installed else "certificate verify failed") in said
