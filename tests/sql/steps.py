from celery_queuety import PermanentError, step


@step
def ship(state):
    return {"shipped": state["order"]}


@step
def complain(state):
    raise PermanentError(state["order"])


@step(result_key="branch")
def branch(state):
    return state["order"]
