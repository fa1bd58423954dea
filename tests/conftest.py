"""What must be set before any test imports gRPC."""

import os

# Tests fork, but no child calls gRPC. Its fork handlers race with its threads, and can abort the child.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
