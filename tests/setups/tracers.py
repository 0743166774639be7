"""Set-ups that start a tracer. Each imports its own library, which only its processes may have."""

import os


def start_sentry(app):
    import sentry_sdk

    sentry_sdk.init(f"http://key@{os.environ['COLLECTOR']}/1", traces_sample_rate=1.0)


def start_datadog(app):
    os.environ.update(
        DD_TRACE_AGENT_URL=f"http://{os.environ['COLLECTOR']}",
        DD_DOGSTATSD_URL=f"udp://{os.environ['COLLECTOR']}",
        DD_CELERY_DISTRIBUTED_TRACING="true",
        DD_INSTRUMENTATION_TELEMETRY_ENABLED="false",
        DD_REMOTE_CONFIGURATION_ENABLED="false",
        DD_CRASHTRACKING_ENABLED="false",
    )
    import ddtrace

    ddtrace.patch(celery=True)


def start_opentelemetry(app):
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.instrumentation.celery import CeleryInstrumentor
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor

    provider, url = TracerProvider(), f"http://{os.environ['COLLECTOR']}/v1/traces"
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(url)))
    trace.set_tracer_provider(provider)
    CeleryInstrumentor().instrument()
