"""One exception for each of the daemon's status codes."""


class ComputeError(Exception):
    """A call failed. `str(error)` is the daemon's message, or this client's for a fault that it saw first."""

    code = "UNKNOWN"
    """The name of the gRPC status."""

    request_id: str | None = None
    """What the daemon's log knows the call by, if the daemon answered."""

    @property
    def message(self) -> str:
        return str(self)


class InvalidArgumentError(ComputeError, ValueError):
    code = "INVALID_ARGUMENT"


class NotFoundError(ComputeError, LookupError):
    code = "NOT_FOUND"


class UnauthenticatedError(ComputeError):
    code = "UNAUTHENTICATED"


class PermissionDeniedError(ComputeError):
    code = "PERMISSION_DENIED"


class CancelledError(ComputeError):
    code = "CANCELLED"


class ResourceExhaustedError(ComputeError):
    code = "RESOURCE_EXHAUSTED"


class DeadlineExceededError(ComputeError):
    code = "DEADLINE_EXCEEDED"


class UnimplementedError(ComputeError):
    code = "UNIMPLEMENTED"


class FailedPreconditionError(ComputeError):
    code = "FAILED_PRECONDITION"


class InternalError(ComputeError):
    code = "INTERNAL"


class UnavailableError(ComputeError):
    code = "UNAVAILABLE"


_BY_CODE = {kind.code: kind for kind in ComputeError.__subclasses__()}


def error_for(code: str, message: str, request_id: str | None = None) -> ComputeError:
    error = _BY_CODE.get(code, ComputeError)(message)
    error.code = code
    error.request_id = request_id
    return error
