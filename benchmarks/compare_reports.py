"""What changed between two JSON reports of the same ops.

    python benchmarks/compare_reports.py BEFORE.json AFTER.json [--warnings]

It lists each error that was lost or gained, by rule, and each op that became checked or unchecked.
The exit status is 1 if there is one.
"""

import argparse
import json
import sys
from collections import defaultdict
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", nargs=2, type=Path)
    parser.add_argument("--warnings", action="store_true", help="compare the warnings too")
    given = parser.parse_args()
    reports = [json.loads(path.read_text()) for path in given.reports]
    before, after = (
        {(f["rule"], f["op"], f["argument"]): f for f in report["findings"]} for report in reports
    )
    changes = defaultdict(list)
    for key in sorted(before.keys() | after.keys(), key=str):
        old, new = (each[key]["severity"] if key in each else "none" for each in (before, after))
        if old != new and (given.warnings or "error" in (old, new)):
            found = after.get(key) or before[key]
            why = found["oddity"] or ": ".join(filter(None, (found["condition"], found["detail"])))
            changes[f"{key[0]}, {old} to {new}"].append(f"{key[1]} {key[2] or ''}: {why}")
    statuses = {row["op"]: row["status"] for row in reports[0]["ops"]}
    for row in reports[1]["ops"]:
        if (old := statuses.get(row["op"], "absent")) != row["status"]:
            changes[f"{old} to {row['status']}"].append(f"{row['op']}: {row['reason'] or ''}")
    for title, lines in sorted(changes.items()):
        print(f"{title} ({len(lines)})", *(f"  {line[:200]}" for line in lines), sep="\n")
    sys.exit(bool(changes))


if __name__ == "__main__":
    main()
