"""Every setting, said once. Each is an `NDOPS_*` variable and a flag of `ndops serve`."""

import ipaddress
import math
from typing import Self

import platformdirs
from pydantic import ByteSize, Field, SecretStr, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from ops_core.machine import available_cpus, available_memory
from service.setting_types import (
    Address,
    Bytes,
    Count,
    File,
    Hosts,
    LogLevel,
    Origins,
    Place,
    Seconds,
)

MIB = 2**20
GIB = 2**30
# What a worker and its compiler process need before any request.
_WORKER_OVERHEAD = 400 * MIB


def _default_workers() -> int:
    """One event loop cannot keep two CPUs busy with small calls; a second needs its own memory."""
    return 2 if available_cpus() > 1 and available_memory() >= 6 * GIB else 1


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="NDOPS_", env_ignore_empty=True, frozen=True)

    host: Address = Field(default="127.0.0.1", description="Address to listen on.")
    port: int = Field(
        default=8000, ge=0, le=65535, description="Port to listen on; 0 picks a free one."
    )
    uds: Place | None = Field(default=None, description="Listen on this Unix socket instead.")
    workers: int = Field(default_factory=_default_workers, ge=1, description="Server processes.")
    threads: int | None = Field(
        default=None,
        ge=1,
        le=1024,
        description="Compute threads of each worker; by default from the CPUs.",
    )
    data_dir: Place = Field(
        default_factory=lambda: platformdirs.user_data_path("ndops"),
        description="Where stored graphs and tensors are kept.",
    )
    cache_dir: Place | None = Field(default=None, description="Where compiled kernels are kept.")

    token: SecretStr | None = Field(
        default=None, description="Bearer token that callers must send."
    )
    no_auth: bool = Field(default=False, description="Need no token, even on a public address.")
    allowed_hosts: Hosts = Field(
        default=(), description="More names for the Host header; * allows all."
    )
    cors_origins: Origins = Field(
        default=(), description="Origins whose web pages may call the server."
    )
    ssl_certfile: File | None = Field(default=None, description="TLS certificate chain, in PEM.")
    ssl_keyfile: File | None = Field(default=None, description="TLS private key, in PEM.")

    max_body_bytes: Bytes = Field(default=ByteSize(2 * GIB), description="Largest request body.")
    max_list_values: Count = Field(
        default=2**26, ge=2**15, description="Most values in a body outside binary data."
    )
    max_inputs: int = Field(default=4096, ge=1, description="Most input tensors of one call.")
    # msgpack cannot carry 4 GiB in one tensor.
    max_output_bytes: Bytes = Field(
        default=ByteSize(2 * GIB), lt=4 * GIB, description="Most bytes of one call's outputs."
    )
    max_work: Count = Field(
        default=10**13, gt=0, description="Most elementary operations of one call."
    )
    max_bytes_in_flight: Bytes | None = Field(
        default=None,
        description="Memory for all of a worker's requests; by default from what there is.",
    )
    max_store_bytes: Bytes = Field(
        default=ByteSize(64 * GIB), description="Most bytes of stored graphs and tensors."
    )
    max_queue: int = Field(
        default=128, ge=0, description="Most large calls that wait for a thread."
    )
    max_connections: int = Field(
        default=4096, ge=1, description="Most open connections of a worker."
    )
    timeout: Seconds = Field(
        default=300, description="Seconds a call may take once its body is in."
    )
    body_timeout: Seconds = Field(
        default=20, description="Seconds for the headers, and for each MiB of a body or a reply."
    )
    keep_alive: Seconds = Field(default=75, description="Seconds an idle connection stays open.")
    drain_delay: float = Field(
        default=0,
        ge=0,
        allow_inf_nan=False,
        description="Seconds to go on listening after SIGTERM, with /readyz failing.",
    )
    drain_timeout: int = Field(
        default=300, ge=0, description="Seconds that accepted requests get to finish after that."
    )

    log_level: LogLevel = Field(default="info", description="debug, info, warning or error.")
    access_log: bool = Field(
        default=False, description="Log every request, not only failed or slow ones."
    )

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.token is not None and self.no_auth:
            raise ValueError("a token and --no-auth were both given; choose one")
        if self.token is not None and not self.token.get_secret_value().strip():
            raise ValueError("the token is empty")
        if self.ssl_keyfile and not self.ssl_certfile:
            raise ValueError("--ssl-keyfile needs --ssl-certfile")
        return self

    @property
    def on_loopback(self) -> bool:
        return self.uds is None and is_loopback(self.host)

    @property
    def lacks_token(self) -> bool:
        """Whether other machines could reach the server, though nobody chose to leave it open."""
        return self.token is None and not (self.no_auth or self.on_loopback or self.uds)

    def thread_count(self) -> int:
        """Twice a worker's share, so that with two workers a lone call still has every CPU."""
        cpus = available_cpus()
        return self.threads or min(cpus, math.ceil(2 * cpus / self.workers))

    def memory_budget(self) -> int:
        if self.max_bytes_in_flight is not None:
            return self.max_bytes_in_flight
        share = available_memory() // self.workers
        return max(32 * MIB, (share - _WORKER_OVERHEAD) // 2)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
