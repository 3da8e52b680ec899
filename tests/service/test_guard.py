import json
import re
import shutil
import ssl

import httpx
import pytest

from service.app import create_app
from service.launch import running_server
from service.settings import Settings
from tests.service.certificates import make_certificate
from tests.service.waiting import wait_for

CALL = {"inputs": [[9]]}


@pytest.mark.parametrize("host", ["localhost:8000", "127.0.0.1", "[::1]:80", "LOCALHOST"])
def test_loopback_names_are_let_in(http, host):
    assert http.get("/healthz", headers={"host": host}).status_code == 200


@pytest.mark.parametrize(
    "host", ["other.test", "127.0.0.1.other.test", "localhost.other.test", "["]
)
def test_other_names_are_refused_on_loopback(http, host):
    response = http.post("/ops/relu6", json=CALL, headers={"host": host})
    assert response.status_code == 403
    assert "NDOPS_ALLOWED_HOSTS" in response.json()["detail"]


def test_a_name_can_be_allowed(make_http):
    http = make_http(allowed_hosts="one.test, two.test")
    assert http.get("/healthz", headers={"host": "two.test:443"}).status_code == 200


@pytest.mark.parametrize(("address", "status"), [("0.0.0.0", 200), ("127.0.0.1", 403)])
def test_off_loopback_a_probe_may_use_any_name(make_http, address, status):
    http = make_http(host=address, no_auth=True, allowed_hosts="one.test")
    assert http.get("/readyz", headers={"host": "pod.test"}).status_code == status
    assert http.get("/ops", headers={"host": "pod.test"}).status_code == 403


@pytest.mark.parametrize(
    ("origin", "status"), [("http://localhost", 200), ("http://page.test", 403)]
)
def test_only_our_own_pages_may_call(http, origin, status):
    response = http.post("/ops/relu6", json=CALL, headers={"origin": origin})
    assert response.status_code == status
    assert "access-control-allow-origin" not in response.headers


def test_cors_lets_in_the_named_origin(make_http):
    http = make_http(cors_origins="http://page.test", token="secret")
    headers = {"origin": "http://page.test", "access-control-request-method": "POST"}
    assert http.options("/ops/relu6", headers=headers).status_code == 200
    response = http.post(
        "/ops/relu6", json=CALL, headers={**headers, "authorization": "Bearer secret"}
    )
    assert response.status_code == 200
    assert response.headers["access-control-allow-origin"] == "http://page.test"


def test_a_token_guards_all_but_health(make_http):
    http = make_http(token="secret")
    http.app.get("/added")(lambda: "a route added in FastAPI's way")
    for path in ("/ops", "/metrics", "/openapi.json", "/added", "/nothing"):
        for headers in ({}, {"authorization": "Bearer secre"}, {"authorization": "Basic secret"}):
            response = http.get(path, headers=headers)
            assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")
    for path in ("/ops", "/added"):
        assert http.get(path, headers={"authorization": "bearer secret"}).status_code == 200
    assert [http.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]


def test_a_public_address_needs_a_token_or_a_waiver():
    with pytest.raises(ValueError, match="NDOPS_TOKEN"):
        create_app(Settings(host="0.0.0.0"))
    assert not Settings(host="0.0.0.0", no_auth=True).lacks_token


def test_a_token_is_generated_for_an_address_not_known_to_be_loopback():
    # The system reads this short form as 127.0.0.1, so the test stays on loopback.
    with running_server("--host=127.1", "--workers=1") as server:
        token = re.search(r"NDOPS_TOKEN=(\S+)", server.log_path.read_text())[1]
        with httpx.Client(base_url=server.url, timeout=60, trust_env=False) as http:
            assert http.get("/ops").status_code == 401
            assert http.get("/ops", headers={"authorization": f"Bearer {token}"}).status_code == 200


def test_a_unix_socket_serves_and_is_removed(tmp_path):
    path = tmp_path / "s"
    transport = httpx.HTTPTransport(uds=str(path))
    with running_server(f"--uds={path}"), httpx.Client(transport=transport, timeout=60) as http:
        assert http.post("http://any/ops/relu6", json=CALL).json()["outputs"][0]["data"] == [6]
        assert path.stat().st_mode & 0o007 == 0
    assert not path.exists()


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_tls_carries_a_large_call(tmp_path):
    certificate, key = make_certificate(tmp_path)
    trust = ssl.create_default_context(cafile=certificate)
    with (
        running_server(
            f"--ssl-certfile={certificate}", f"--ssl-keyfile={key}", "--workers=1"
        ) as server,
        httpx.Client(base_url=server.url, verify=trust, timeout=60, trust_env=False) as http,
    ):
        for size in (1, 1_500_000, 1):
            response = http.post("/ops/relu6", json={"inputs": [[9] * size]})
            assert response.json()["outputs"][0]["data"] == [6] * size
        assert [line for line in server.log() if line["level"] == "error"] == []


def test_a_callers_text_stays_text_in_logs_and_never_reaches_metrics(server, live_http):
    forged = json.dumps({"level": "error", "message": "forged"})
    response = live_http.post(f"/ops/x%0A{forged}", json=CALL, headers={"x-request-id": "a b"})
    assert response.status_code == 404
    assert "forged" not in live_http.get("/metrics").text
    assert response.headers["x-request-id"] != "a b"
    (line,) = wait_for(lambda: [line for line in server.log() if "forged" in str(line)])
    assert (line["level"], line["request_id"]) == ("info", response.headers["x-request-id"])
