"""What is to become of each order. An order is a number."""

from dataclasses import dataclass

from benchmarks.chaos import gateway

BRANCHES = 3
"""The agents that a flow runs at once."""


def is_gated(order):
    return order % 2 == 0


def is_denied(order):
    return order % 10 == 0


def gateway_fault(order):
    """What the tool's HTTP client meets after the money has moved, for a seventh of the orders."""
    return gateway.FAULTS[order // 7 % len(gateway.FAULTS)] if order % 7 == 3 else None


def receipt(order):
    return f"refunded order {order}."


def preview(order, earlier):
    return f"Refund order {order}, after {earlier}"


@dataclass(frozen=True)
class Mix:
    """The moduli share no factor, so a long run has every combination."""

    full: bool
    """With flows, state, guards, previews and archiving."""

    def is_flow(self, order):
        return self.full and order % 9 < 2

    def refuses_message(self, order):
        return self.full and order % 23 == 5

    def refuses_call(self, order):
        return self.full and order % 13 == 6

    def is_due(self, order):
        return not (is_denied(order) or self.refuses_message(order) or self.refuses_call(order))


FULL = Mix(full=True)
