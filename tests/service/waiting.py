import time


def wait_for(condition):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline, "The condition never held."
        time.sleep(0.01)
    return value
