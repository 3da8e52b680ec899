"""Answer each pickled order on standard input with object code, or with why there is none."""

import gc
import os
import pickle
import signal
import sys
import traceback

from ops_core.kernels.compiler.build import build


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # end quietly if the caller has gone
    gc.set_threshold(100_000)  # Numba makes many objects, and collecting takes a tenth of its time
    os.nice(int(sys.argv[1]))
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # a stray print must not reach the replies
    orders = os.fdopen(sys.stdin.fileno(), "rb")
    while orders.peek(1):
        order = pickle.load(orders)
        reply: bytes | str
        try:
            reply = build(order)
        except Exception:
            reply = traceback.format_exc(limit=-3)
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    main()
