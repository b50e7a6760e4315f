"""How the session's thread waits."""

from __future__ import annotations

import selectors

from .. import _native


class ServingSelector(selectors.EpollSelector):
    """Runs a session without the GIL while its loop has nothing else to do.

    With an ordinary selector, each step of a peer's read would wait 5 ms for a thread that computes.
    """

    session: _native.Session | None = None

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if self.session is None:
            return super().select(timeout)
        keys = self.get_map()
        ready = []
        for descriptor, is_readable, is_writable in self.session.serve_and_select(self.fileno(), timeout):
            if key := keys.get(descriptor):
                events = is_readable * selectors.EVENT_READ | is_writable * selectors.EVENT_WRITE
                ready.append((key, events & key.events))
        return ready
