"""The seed of a check that is given none. The pytest plugin sets it for each test."""

current = 0
is_taken = False


def take() -> int:
    global is_taken
    is_taken = True
    return current
