"""OpenTelemetry, in the GenAI conventions. With no provider installed it does next to nothing.

Workflows emit nothing, so a replay cannot repeat a span. A model request or a tool's run is traced
as it happens. A turn and its waits outlive any worker, so each is emitted whole, after the write
that ends it.
"""
