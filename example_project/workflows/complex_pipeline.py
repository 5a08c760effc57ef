"""Five stages of one, two, one, two and one steps, each using what the stages before it left in the state."""

from celery_queuety import step
from example_project import services
from example_project.app import queuety


@step
def load_document(state: dict) -> dict:
    services.call("documents")
    return {"text": "the store is the truth"}


@step
def count_words(state: dict) -> dict:
    services.call("word count")
    return {"words": len(state["text"].split())}


@step
def detect_language(state: dict) -> dict:
    services.call("language")
    return {"language": "en" if "the" in state["text"].split() else "unknown"}


@step
def summarize(state: dict) -> dict:
    services.call("summary")
    return {"summary": f"{state['words']} words in {state['language']}"}


@step(result_key="html")
def render_html(state: dict) -> str:
    services.call("html")
    return f"{state['document']}.html"


@step(result_key="pdf")
def render_pdf(state: dict) -> str:
    services.call("pdf")
    return f"{state['document']}.pdf"


@step
def publish(state: dict) -> dict:
    services.call("publishing")
    return {"published": [state["html"], state["pdf"]]}


complex_pipeline = (
    queuety.workflow("complex_pipeline", max_attempts=5)
    .then(load_document)
    .parallel([count_words, detect_language])
    .then(summarize)
    .parallel([render_html, render_pdf])
    .then(publish)
)
