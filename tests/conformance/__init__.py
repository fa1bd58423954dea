"""Runs the test cases that come with the `onnx` package through a real daemon."""
