"""Counts the results of `./dev test` and prints its closing line."""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree


def bazel_reports(events: Path) -> Iterator[Path]:
    """The JUnit file of each test that Bazel ran, or took from its cache."""
    for line in events.read_text().splitlines():
        for output in json.loads(line).get("testResult", {}).get("testActionOutput", []):
            if output["name"] == "test.xml":
                yield Path(unquote(urlparse(output["uri"]).path))


def outcomes(report: Path) -> Iterator[str]:
    try:
        cases = ElementTree.parse(report).iter("testcase")
    except ElementTree.ParseError:  # The program crashed before it had written them all.
        yield "failed"
        return
    for case in cases:
        if case.find("failure") is not None or case.find("error") is not None:
            yield "failed"
        else:
            yield "passed" if case.find("skipped") is None else "skipped"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--passed", action="append", default=[], help="a step that succeeded")
    parser.add_argument("--failed", action="append", default=[], help="a step that did not")
    args = parser.parse_args()

    reports = list(args.results.glob("*.xml"))
    for events in args.results.glob("*.json"):
        reports += bazel_reports(events)
    counts = Counter(outcome for report in reports for outcome in outcomes(report))
    for step in args.failed:
        print(f"FAILED: {step}")
    # A step can fail without a failed test case: a build error, a crash, a linter.
    failed = max(counts["failed"], len(args.failed))
    skipped = f", {counts['skipped']} skipped" if counts["skipped"] else ""
    print(f"{counts['passed']} passed, {failed} failed{skipped}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
