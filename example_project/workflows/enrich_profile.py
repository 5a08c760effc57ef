"""Fetch a user, ask three services about them at once, and save what they said."""

from celery_queuety import Step, step
from example_project import services
from example_project.app import queuety
from example_project.tasks import fetch_payment_history


class FetchUser(Step):
    def handle(self, state: dict) -> dict:
        services.call("users")
        return {"user": {"id": state["user_id"], "plan": "pro"}}

    def config(self) -> dict:
        return {"max_attempts": 5}


@step(max_attempts=3, backoff=0.2)
def fetch_social_profile(state: dict) -> dict:
    services.call("social", seconds=0.4)
    return {"social_profile": {"followers": 128}}


# An existing task as a step: its `user_id` comes from the state, and it still works on its own.
fetch_payments = step(fetch_payment_history, result_key="payment_history")


@step
def fetch_activity_log(state: dict) -> dict:
    services.call("activity", seconds=0.5)
    return {"activity_log": ["login", "search", "checkout"]}


class MergeAndSave(Step):
    def handle(self, state: dict) -> dict:
        services.call("profiles")
        return {
            "profile": {
                "followers": state["social_profile"]["followers"],
                "cents_spent": sum(state["payment_history"]),
                "last_action": state["activity_log"][-1],
            }
        }


enrich_profile = (
    queuety.workflow("enrich_profile")
    .then(FetchUser)
    .parallel([fetch_social_profile, fetch_payments, fetch_activity_log])
    .then(MergeAndSave)
)
