"""Benchmarks. They print figures and judge none, since times depend on the machine."""
