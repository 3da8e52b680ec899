"""The image's health check: exits with 0 if the server of the `NDOPS_*` variables is alive."""

import httpx

from service.settings import Settings


def main() -> None:
    settings = Settings()
    scheme = "https" if settings.ssl_certfile else "http"
    path = str(settings.uds) if settings.uds else None
    # The certificate names the public host, and nothing secret is sent.
    transport = httpx.HTTPTransport(uds=path, verify=False)
    with httpx.Client(transport=transport, trust_env=False) as client:
        client.get(f"{scheme}://localhost:{settings.port}/healthz").raise_for_status()


if __name__ == "__main__":
    main()
