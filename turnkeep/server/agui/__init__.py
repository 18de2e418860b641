"""AG-UI, the protocol of chat front ends. A thread is a session, and an interrupt is an ask."""

from turnkeep.server.agui.route import router

__all__ = ["router"]
