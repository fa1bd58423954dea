"""Adds today's promises to the baseline, unless one of those in it is broken."""

import sys

from contracts import BASELINE
from contracts.promises import current, recorded


def main() -> int:
    promises, earlier = current(), recorded()
    if broken := sorted(earlier - promises):
        print("These promises are broken, so nothing is recorded:", *broken, sep="\n  ", file=sys.stderr)
        return 1
    BASELINE.write_text("".join(f"{promise}\n" for promise in sorted(promises)))
    print(f"{len(promises)} promises, of which {len(promises - earlier)} are new")
    return 0


if __name__ == "__main__":
    sys.exit(main())
