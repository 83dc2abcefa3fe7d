"""Runs the suites, each in a process of its own, and writes docs/benchmarks.md with its chart."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from benchmarks.page import TITLES, write_page

ROOT = Path(__file__).parent.parent
SUITES = list(TITLES)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"run only these of: {', '.join(SUITES)}")
    chosen = parser.parse_args().suites or SUITES
    folder = ROOT / ".cache" / "results"
    folder.mkdir(parents=True, exist_ok=True)
    files = {suite: folder / f"{suite}.json" for suite in SUITES}
    for suite in chosen:
        if suite not in SUITES:
            parser.error(f"there is no suite {suite}")
        command = [sys.executable, "-m", f"benchmarks.{suite}", "--json", files[suite]]
        subprocess.run(command, check=True, cwd=ROOT)
    if missing := [suite for suite, file in files.items() if not file.exists()]:
        print(f"The page is written once these have run too: {', '.join(missing)}")
    else:
        write_page(
            {suite: json.loads(file.read_text()) for suite, file in files.items()}, ROOT / "docs"
        )


main()
