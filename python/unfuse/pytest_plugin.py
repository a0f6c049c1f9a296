"""Gives each run of pytest a seed for unfuse. A test that failed keeps its seed, and runs first,
until it passes."""

import random
from collections.abc import Generator
from typing import Any

import pytest

from . import seeds

CACHE_KEY = "unfuse/failures"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--unfuse-seed",
        type=int,
        metavar="N",
        help="the seed of unfuse's checks (default: a new one)",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(Seeds(config), "unfuse-seeds")


class Seeds:
    """Under xdist the controller draws the seed and keeps the cache, so that all workers agree."""

    def __init__(self, config: pytest.Config) -> None:
        self.given: int | None = config.getoption("unfuse_seed")
        shared = getattr(config, "workerinput", {}).get("unfuse")
        self.cache = None if shared else getattr(config, "cache", None)
        drawn = random.SystemRandom().getrandbits(31) if self.given is None else self.given
        self.seed: int = shared["seed"] if shared else drawn
        stored = self.cache.get(CACHE_KEY, {}) if self.cache else {}
        self.past: dict[str, int] = shared["past"] if shared else stored
        self.failures = dict(self.past)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["unfuse"] = {"seed": self.seed, "past": self.past}

    def pytest_report_header(self) -> str:
        return f"unfuse: --unfuse-seed={self.seed}"

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items.sort(key=lambda item: item.nodeid not in self.past)

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        seeds.current = self.past.get(item.nodeid, self.seed) if self.given is None else self.given
        seeds.is_taken = False

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.when == "call" and report.failed and seeds.is_taken:
            report.user_properties.append(("unfuse_seed", seeds.current))
            report.sections.append(("unfuse", f"repeat it with --unfuse-seed={seeds.current}"))
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        seed = dict(report.user_properties).get("unfuse_seed")
        if isinstance(seed, int):
            self.failures[report.nodeid] = seed
        elif report.when == "call" and report.passed:
            self.failures.pop(report.nodeid, None)

    def pytest_sessionfinish(self) -> None:
        if self.cache and self.failures != self.past:
            self.cache.set(CACHE_KEY, self.failures)
