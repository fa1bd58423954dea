"""What every later release must keep: the promises in baseline.txt, and the samples in stored/."""

from pathlib import Path

BASELINE = Path(__file__).with_name("baseline.txt")
STORED = Path(__file__).with_name("stored")
