"""Cuts the long tests into shares, of which CI runs one each time (docs/testing.md)."""

import pytest

# Of CPU time. On two cores that adds under two minutes to CI.
SHARE_SECONDS = 200


def cost_of(test: pytest.Item) -> int | None:
    """None for a test that is not in the rotation."""
    marker = test.get_closest_marker("long")
    return marker.kwargs.get("seconds") if marker else None


def cut_into_shares(tests: list[pytest.Item]) -> list[list[pytest.Item]]:
    """The costliest go first, each into the lightest share, so that all shares cost about alike."""
    costs = {test: cost for test in tests if (cost := cost_of(test))}
    shares: list[list[pytest.Item]] = [[] for _ in range(sum(costs.values()) // SHARE_SECONDS + 1)]
    for test in sorted(costs, key=lambda test: (-costs[test], test.nodeid)):
        min(shares, key=lambda share: sum(costs[each] for each in share)).append(test)
    return shares


def keep_one_share(tests: list[pytest.Item], number: int) -> None:
    """Drops the other shares. A long test that is in no share is skipped, so that it is named."""
    shares = cut_into_shares(tests)
    chosen = shares[number % len(shares)]
    tests[:] = [test for test in tests if test in chosen or not cost_of(test)]
    for test in tests:
        if test.get_closest_marker("long") and test not in chosen:
            name = test.name.partition("[")[0]
            test.add_marker(pytest.mark.skip(f"{name} is left to ./dev test --long"))
