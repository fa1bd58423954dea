"""What a client shares with its functions and tensors. It lasts as long as any of them."""

import os
import weakref
from contextvars import ContextVar

from compute_client._channel import Channel
from compute_client._leases import Leases
from compute_client._settings import Settings


def _close(channel: Channel, leases: Leases, owner: int) -> None:
    if os.getpid() == owner:  # a forked child must not free its parent's tensors
        leases.close()
        channel.close()


class Session:
    def __init__(self, settings: Settings) -> None:
        self.channel = Channel(settings)
        self.leases = Leases(self.channel)
        self.device: ContextVar[str | None] = ContextVar("compute_client.device", default=None)
        self.close = weakref.finalize(self, _close, self.channel, self.leases, os.getpid())

    def choose_device(self, device: object) -> str:
        """The name of `device`, or else of the scope's, or else "" for the daemon's choice."""
        return str(device or self.device.get() or "")
