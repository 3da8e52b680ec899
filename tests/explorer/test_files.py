import pytest


@pytest.mark.parametrize(
    ("path", "media_type"),
    [
        ("/docs", "text/html"),
        ("/docs/main.js", "text/javascript"),
        ("/docs/openapi.html", "text/html"),
        ("/docs/swagger-ui.css", "text/css"),
    ],
)
def test_files_need_no_token_and_carry_the_policy(make_http, path, media_type):
    reply = make_http(token="a-token-for-this-test").get(path)
    assert reply.status_code == 200
    assert reply.headers["content-type"].startswith(media_type)
    policy = reply.headers["content-security-policy"]
    assert policy.startswith("default-src 'none'")
    assert "unsafe" not in policy


@pytest.mark.parametrize("name", ["missing.js", "..%2Fapp.py", "%2e%2e", "index.html", "%00"])
def test_nothing_else_is_served(http, name):
    assert http.get(f"/docs/{name}").status_code == 404


def test_an_unchanged_file_is_not_sent_again(live_http):
    etag = live_http.get("/docs/main.js").headers["etag"]
    again = live_http.get("/docs/main.js", headers={"if-none-match": etag})
    assert (again.status_code, again.content) == (304, b"")
    assert live_http.get("/docs/op.js", headers={"if-none-match": etag}).status_code == 200
