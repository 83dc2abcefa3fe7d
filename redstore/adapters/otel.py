"""OpenTelemetry metrics and spans. Until `instrument` is called, the core pays nothing for them."""

import asyncio
from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import partial

from redstore import Defer, RedstoreError, Store, limits, telemetry
from redstore.admin import estimates
from redstore.errors import missing_extra

try:
    from opentelemetry import context, metrics, trace
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
except ImportError as error:
    raise missing_extra("otel", "OpenTelemetry") from error

_NAMESPACE = "redstore.namespace"
_BUCKETS = [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.5, 1, 5, 30]
_HANDLER_BUCKETS = [0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 180, 600]
# Not the global propagator, whose baggage may hold users' text.
_TRACES = TraceContextTextMapPropagator()


class _Span:
    """The current span. It records an error's class and never its text, which may be users'."""

    def __init__(self, span: trace.Span) -> None:
        self._span = span

    def __enter__(self) -> None:
        self._token = context.attach(trace.set_span_in_context(self._span))

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        context.detach(self._token)
        if error_type and not issubclass(error_type, Defer):
            self._span.set_attribute("error.type", error_type.__name__)
            self._span.set_status(trace.StatusCode.ERROR)
        self._span.end()


class Instrumentation:
    """Reports what every store of this process does. Make it with `instrument`."""

    def __init__(self, meter: metrics.Meter, tracer: trace.Tracer) -> None:
        self._tracer = tracer
        self._calls, self._waits = (
            meter.create_histogram(name, "s", text, explicit_bucket_boundaries_advisory=_BUCKETS)
            for name, text in (
                ("redstore.call.duration", "From a call to its answer, with any retries"),
                ("redstore.turn.wait", "From asking for a turn or lock to holding it"),
            )
        )
        self._events = {
            "retry": meter.create_counter("redstore.retries", "{call}", "Calls sent again"),
            "lease_lost": meter.create_counter("redstore.leases.lost", "{lease}", "Turns replaced"),
            "dead_letter": meter.create_counter(
                "redstore.messages.failed", "{message}", "Messages that became dead letters"
            ),
        }
        self._handling = meter.create_histogram(
            "redstore.handler.duration",
            "s",
            "One attempt of a handler, with its commit",
            explicit_bucket_boundaries_advisory=_HANDLER_BUCKETS,
        )
        self._handled = meter.create_counter("redstore.messages.handled", "{message}", "Committed")
        self._failed = meter.create_counter(
            "redstore.attempts.failed", "{attempt}", "Attempts used"
        )
        # The SDK forgets a plain gauge once it is read, so a scraper would often find it missing.
        self._gauges: dict[object, dict[str, list[metrics.Observation]]] = {}
        for name, unit, text in (
            ("redstore.backlog", "{message}", "Mail that may run now"),
            ("redstore.backlog.age", "s", "The wait of the oldest"),
            ("redstore.dead_letters", "{message}", "Dead letters now kept"),
        ):
            meter.create_observable_gauge(name, [partial(self._observe, name)], unit, text)

    def _observe(self, name: str, _: metrics.CallbackOptions) -> list[metrics.Observation]:
        return [each for gauges in list(self._gauges.values()) for each in gauges[name]]

    def call(self, namespace: str, operation: str, seconds: float, error: str | None) -> None:
        attributes = {_NAMESPACE: namespace, "redstore.operation": operation}
        self._calls.record(seconds, attributes | {"error.type": error} if error else attributes)

    def waited(self, namespace: str, seconds: float) -> None:
        self._waits.record(seconds, {_NAMESPACE: namespace})

    def attempted(
        self, namespace: str, kind: str, messages: int, seconds: float, outcome: telemetry.Outcome
    ) -> None:
        attributes = {_NAMESPACE: namespace, "redstore.kind": kind}
        self._handling.record(seconds, attributes | {"redstore.outcome": outcome})
        if outcome == "handled":
            self._handled.add(messages, attributes)
        elif outcome == "failed":
            self._failed.add(1, attributes)

    def event(self, namespace: str, event: telemetry.Occurrence) -> None:
        self._events[event].add(1, {_NAMESPACE: namespace})

    def trace_context(self) -> dict[str, str]:
        carrier: dict[str, str] = {}
        _TRACES.inject(carrier)
        return carrier

    def span(
        self, namespace: str, name: str, traces: list[Mapping[str, str]], **attributes: str | int
    ) -> AbstractContextManager[object]:
        named = {f"redstore.{key}": value for key, value in attributes.items()}
        named[_NAMESPACE] = namespace
        # A batch continues the trace of its first message, and links to the others'.
        senders = [_TRACES.extract(each, context.Context()) for each in traces]
        parent, others = next(iter(senders), None), senders[1:]
        links = [trace.Link(trace.get_current_span(each).get_span_context()) for each in others]
        span = self._tracer.start_span(f"redstore.{name}", parent, attributes=named, links=links)
        return _Span(span)

    async def watch(self, store: Store, *, every: limits.Duration = 15) -> None:
        """Keep the gauges of a store's namespace current, until cancelled.

        While Redis does not answer, they have no value.

        Args:
            store: An async store.
            every: How long to wait between two measurements.
        """
        pause, watcher = limits.seconds(every, "every"), object()
        place = {_NAMESPACE: store.namespace}
        kinds = {"default"}  # One whose mail is gone reports zero.
        try:
            while True:
                try:
                    queues, dead_letters = await estimates.backlog(store._transport, kinds)
                except RedstoreError as error:
                    self._gauges.pop(watcher, None)
                    telemetry.warn("The backlog could not be measured", error)
                else:
                    kinds.update(queues)
                    found = [(it, place | {"redstore.kind": kind}) for kind, it in queues.items()]
                    seen = metrics.Observation
                    self._gauges[watcher] = {
                        "redstore.backlog": [seen(it.ready, of) for it, of in found],
                        "redstore.backlog.age": [seen(it.oldest or 0, of) for it, of in found],
                        "redstore.dead_letters": [seen(dead_letters, place)],
                    }
                await asyncio.sleep(pause)
        finally:
            self._gauges.pop(watcher, None)

    def uninstrument(self) -> None:
        """Stop reporting calls, turns and events."""
        if telemetry.observer is self:
            telemetry.observer = None


def instrument(
    *,
    meter_provider: metrics.MeterProvider | None = None,
    tracer_provider: trace.TracerProvider | None = None,
) -> Instrumentation:
    """Start reporting, to the global providers unless others are given.

    Args:
        meter_provider: Where metrics go.
        tracer_provider: Where spans go.

    Returns:
        What has `watch`, for the gauges, and `uninstrument`.

    Example:
        ```python
        gauges = asyncio.create_task(instrument().watch(store))
        ```
    """
    meter = metrics.get_meter("redstore", meter_provider=meter_provider)
    tracer = trace.get_tracer("redstore", tracer_provider=tracer_provider)
    telemetry.observer = instrumentation = Instrumentation(meter, tracer)
    return instrumentation
