"""Proxies, certificates, keys and connections work alike for endpoints, providers, remote agents and tools."""

import asyncio
import datetime
import ipaddress
import json
import os
import ssl

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from pact.ir.target import Remote
from pact.ir.tool import Http, Tool
from pact_grid.isolation.network import proxy_for
from pact_grid.plan.survey import ModelQuery, survey_node
from pact_grid.tap.a2a import A2aAgent
from pact_grid.tap.endpoint import OpenAiUpstream
from pact_grid.tap.faults import UpstreamError
from pact_grid.tap.provider import LiteLlmUpstream
from pact_grid.tap.remote import HttpAgent
from pact_grid.tools.http import HttpTool
from pact_grid.tools.live_tool import ToolUnreachable
from tests.support.commands import workspace
from tests.support.model_server import completion

STREAM = {"stream": True, "stream_options": {"include_usage": True}}
CLIENTS = {
    "endpoint": lambda url: OpenAiUpstream(url, "m", None, 5),
    "provider": lambda _: LiteLlmUpstream("hosted_vllm/m", "scripted", 5),
    "remote": lambda url: HttpAgent(Remote(http=url), None, 5),
}
BEDROCK = "bedrock/amazon.nova-micro-v1:0"
OTHERS = {"a2a": lambda url: A2aAgent(url, None, 5), "bedrock": lambda _: LiteLlmUpstream(BEDROCK, "scripted", 5)}


@pytest.fixture(autouse=True)
def environment(monkeypatch, tmp_path):
    """One of this test's own, with no proxy, certificate or credential of the machine's."""
    ours = ("_proxy", "_ca_bundle", "ssl_cert_file")
    kept = {name: value for name, value in os.environ.items() if not name.lower().endswith(ours)}
    kept = {name: value for name, value in kept.items() if not name.startswith(("AWS_", "AZURE_"))}
    monkeypatch.setattr(os, "environ", kept | {"HOME": str(tmp_path), "AWS_EC2_METADATA_DISABLED": "true"})
    return os.environ


async def green(_):
    return web.json_response(completion("green") | {"output": "green"})


def answers(kind, handler=green, tls=None, through_proxy=False, times=1, **settings):
    """What a client of that kind gets from a server with this handler, which may play the proxy."""

    async def ask():
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", handler)
        await (server := Server(app)).start_server(ssl=tls)
        url = os.environ["HOSTED_VLLM_API_BASE"] = str(server.make_url("/v1"))
        if through_proxy:
            os.environ["HTTP_PROXY"], url = f"127.0.0.1:{server.port}", "http://model.invalid/v1"
            os.environ["HOSTED_VLLM_API_BASE"] = url
        os.environ["AWS_BEDROCK_RUNTIME_ENDPOINT"] = url
        client = (CLIENTS | OTHERS)[kind](url)
        request = {"model": client.name, "messages": [{"role": "user", "content": "Well?"}], "conversation": "c"}
        body = json.dumps(request | settings, separators=(",", ":")).encode()
        try:
            return [(await client.send(body))["choices"][0]["message"]["content"] for _ in range(times)]
        finally:
            await client.close()
            await server.close()

    return asyncio.run(ask())


@pytest.mark.parametrize("kind", CLIENTS)
def test_a_proxy_carries_requests_to_other_machines(kind):
    assert answers(kind, through_proxy=True) == ["green"]


@pytest.mark.parametrize("kind", CLIENTS)
def test_loopback_never_goes_to_a_proxy(kind, environment, serve):
    environment["HTTP_PROXY"] = environment["ALL_PROXY"] = serve(lambda _: "the proxy's").url.removesuffix("/v1")

    assert answers(kind) == ["green"]


def test_no_proxy_names_hosts_with_or_without_a_port(environment):
    environment |= {"HTTPS_PROXY": "http://proxy.invalid:3128", "NO_PROXY": ".corp.invalid, gpu.invalid:8443"}
    hosts = ["llm.corp.invalid:8000", "gpu.invalid:8443", "gpu.invalid:9000"]

    assert [proxy_for(f"https://{host}/v1") for host in hosts] == [None, None, "http://proxy.invalid:3128"]


@pytest.fixture
def certificate(tmp_path):
    """A file with a certificate for 127.0.0.1 that signs itself, and a server's context that shows it."""
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=scripted")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    pem, file = serialization.Encoding.PEM, tmp_path / "ca.pem"
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    file.write_bytes(builder.add_extension(address, False).sign(key, hashes.SHA256()).public_bytes(pem) + private)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(file)
    return str(file), context


@pytest.mark.parametrize("variable", ["REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"])
@pytest.mark.parametrize("kind", CLIENTS)
def test_an_authority_of_ones_own_is_trusted(kind, variable, certificate, environment):
    environment[variable], context = certificate

    assert answers(kind, tls=context) == ["green"]


@pytest.mark.parametrize("kind", CLIENTS)
def test_a_certificate_that_is_not_trusted_stops_the_model_and_says_what_to_set(kind, certificate):
    with pytest.raises(UpstreamError, match="REQUESTS_CA_BUNDLE") as raised:
        answers(kind, tls=certificate[1])

    assert (raised.value.kind, raised.value.reached) == ("access", False)


EVENTS = ': ping\r\n\r\nevent: message\r\ndata: {"choices": [{"delta":\r\ndata: {"content": "gr"}}]}\r\n\r\n'
EVENTS += 'data:{"choices": [{"delta": {"content": "een"}}]}\ndata: {"choices": [{"finish_reason": "stop"}]}'


@pytest.mark.parametrize(("server", "opened"), [("llama.cpp", 4), ("uvicorn", 2)])
def test_only_llama_server_gets_a_connection_for_each_stream_and_events_may_span_lines(server, opened):
    connections = []

    async def stream(request):
        connections.append(request.transport)
        headers = {"Connection": "keep-alive", "Server": server}
        return web.Response(text=EVENTS, content_type="text/event-stream", headers=headers)

    assert answers("endpoint", stream, times=4, **STREAM) == ["green"] * 4
    assert len(set(connections)) == opened


@pytest.mark.parametrize(("kind", "way"), [("bedrock", "plain"), ("a2a", "proxy"), ("a2a", "tls")])
def test_a_token_that_has_expired_stops_the_model_by_any_way(kind, way, environment, certificate):
    async def expired(_):
        return web.json_response({"message": "The security token has expired"}, status=403 if kind != "a2a" else 401)

    environment |= {"AWS_REGION_NAME": "us-east-1", "REQUESTS_CA_BUNDLE": certificate[0]}

    with pytest.raises(UpstreamError) as raised:
        answers(kind, expired, certificate[1] if way == "tls" else None, way == "proxy")

    assert (raised.value.kind, raised.value.reached) == ("access", True)


def tool_gives(tls=None, through_proxy=False):
    async def call():
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", green)
        await (server := Server(app)).start_server(ssl=tls)
        if through_proxy:
            os.environ["HTTP_PROXY"] = f"127.0.0.1:{server.port}"
        http = Http(url="http://shop.invalid/colour" if through_proxy else str(server.make_url("/colour")))
        tool = HttpTool("colour", Tool(description="Gives it.", http=http), http)
        try:
            return json.loads((await tool.call("colour", {})).text)["output"]
        finally:
            await tool.close()
            await server.close()

    return asyncio.run(call())


def test_an_http_tool_follows_the_proxy_but_not_to_loopback():
    assert [tool_gives(through_proxy=True), tool_gives()] == ["green", "green"]


def test_an_http_tool_trusts_an_authority_of_ones_own_and_else_says_what_to_set(certificate, environment):
    with pytest.raises(ToolUnreachable, match="REQUESTS_CA_BUNDLE"):
        tool_gives(certificate[1])
    environment["REQUESTS_CA_BUNDLE"] = certificate[0]

    assert tool_gives(certificate[1]) == "green"


def missing_for(provider):
    return survey_node({"m": ModelQuery(provider=provider)}).models["m"].missing_keys


@pytest.mark.parametrize(
    ("provider", "variable"),
    [(BEDROCK, "AWS_BEARER_TOKEN_BEDROCK"), ("azure/gpt-4o", "AZURE_AD_TOKEN"), ("azure/gpt-4o", "AZURE_CLIENT_ID")],
)
def test_another_way_to_sign_in_is_a_key(provider, variable, environment):
    assert missing_for(provider)
    environment[variable] = "scripted"
    assert missing_for(provider) == ()


def test_an_aws_profile_is_a_key(tmp_path):
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/credentials").write_text("[default]\n")

    assert missing_for(BEDROCK) == ()


def test_a_plan_needs_no_key_and_a_run_does(tmp_path, serve, command):
    server = serve()
    models = {name: {"endpoint": server.url, "name": name, "api_key_env": f"{name.upper()}_KEY"} for name in "mj"}
    workspace(tmp_path, models, 1, suite={"checks": [{"metric": "rubric", "criteria": "It is kind.", "judge": "j"}]})

    plan, run = command("grid", "plan", "--json"), command("grid", "run")

    assert all(any(key in warning for warning in plan.json["warnings"]) for key in ("M_KEY", "J_KEY"))
    assert (plan.code, run.code, "missing-key" in run.err, server.requests) == (0, 2, True, [])
