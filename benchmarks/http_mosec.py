"""The same PyTorch code behind mosec. Give it `--address`, or it listens on every one."""

from typing import Any

from mosec import Server, Worker
from mosec.mixin import MsgpackMixin

from benchmarks.http_torch import compute


class TorchWorker(MsgpackMixin, Worker):
    def forward(self, data: dict[str, Any]) -> dict[str, Any]:
        return compute(data)


if __name__ == "__main__":
    server = Server()
    routes = ["/ops/relu6", "/ops/maxpool2d_bp"]
    server.append_worker(TorchWorker, num=2, start_method="fork", route=routes)
    server.run()
