"""Prints the ratios that benchmarks record, after pytest-benchmark's table."""

import pytest

RATIOS = []


@pytest.fixture
def record_ratio(request, benchmark):
    def record(meaning, ratio):
        benchmark.extra_info[meaning] = ratio
        RATIOS.append(f"{request.node.name}: {ratio:.2f} {meaning}")

    return record


def pytest_terminal_summary(terminalreporter):
    for line in RATIOS:
        terminalreporter.write_line(line)
