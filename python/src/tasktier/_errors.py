"""The errors that the package raises."""


class Error(Exception):
    """Any error of Tasktier's."""


class Unavailable(Error):
    """No replica answered within the client's patience. The call may or may not have taken effect."""


class TaskFailed(Error):
    """An Executor's task ended with neither a value nor an exception."""

    def __init__(self, task: str, reason: str, message: str) -> None:
        super().__init__(task, reason, message)
        self.task, self.reason, self.message = task, reason, message

    def __str__(self) -> str:
        return f"the task {self.task} failed ({self.reason}): {self.message}"


class Problem(Error):
    """A daemon's refusal. `field` is the part of the request at fault, such as "resources.cpu", or empty."""

    def __init__(self, status: int, detail: str, field: str = "") -> None:
        super().__init__(status, detail, field)
        self.status, self.detail, self.field = status, detail, field

    def __str__(self) -> str:
        return self.detail


class Invalid(Problem):
    """The request is wrong."""


class Forbidden(Problem):
    """The token is unknown, or its user may not do this."""


class NotFound(Problem):
    """There is no such thing, or it has left the history."""


class Conflict(Problem):
    """The id is taken by something else, or the thing is in no state for this."""


class Expired(Problem):
    """A cursor of events is too old, or a log's node has gone."""


class Overloaded(Problem):
    """A bound has been reached. The request may succeed later."""


BY_STATUS: dict[int, type[Problem]] = {
    400: Invalid,
    401: Forbidden,
    403: Forbidden,
    404: NotFound,
    409: Conflict,
    410: Expired,
    413: Invalid,
    422: Invalid,
    429: Overloaded,
}
