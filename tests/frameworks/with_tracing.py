"""Importing this sets up OpenTelemetry, with spans going to the probe under their trace's id."""

from opentelemetry import trace
from opentelemetry.instrumentation.celery import CeleryInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExporter, SpanExportResult

from tests.support.probe import Probe


class ToProbe(SpanExporter):
    def export(self, spans):
        for span in spans:
            parent = span.parent and span.parent.span_id
            Probe(span.context.trace_id).record("spans", [span.name, span.context.span_id, parent])
            if run_id := span.attributes.get("queuety.run_id"):
                Probe(run_id).record("trace", span.context.trace_id)
        return SpanExportResult.SUCCESS


provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(ToProbe()))
trace.set_tracer_provider(provider)
CeleryInstrumentor().instrument()
