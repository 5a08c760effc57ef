import uuid

import psycopg

from tests.handoff.steps import first, gated
from tests.support.probe import Probe
from tests.support.waiting import TIMEOUT

STEPS = ["tests.handoff.steps"]


def test_a_worker_on_another_store_says_so(new_cluster):
    cluster = new_cluster(steps=STEPS)
    worker = cluster.start_worker(pool="solo", queuety_key_prefix="other")

    run = cluster.queuety.workflow("astray").then(first).dispatch()

    worker.wait_for_log(run.id, "is not in this worker's store")


def test_a_result_is_kept_through_a_loss_of_rights(new_cluster, postgres_server):
    cluster = new_cluster(steps=STEPS, store=postgres_server)
    url, user = cluster.settings["queuety_store_url"], f"u{uuid.uuid4().hex}"
    run = cluster.queuety.workflow("rights", max_attempts=1).then(gated).dispatch()
    grant = f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {user}"
    with psycopg.connect(url, autocommit=True) as owner:
        owner.execute(f"CREATE USER {user}; {grant}")
        worker = cluster.start_worker(pool="solo", queuety_store_url=url.replace("//postgres@", f"//{user}@"))
        Probe(run.id).wait_for("at gate", 1)
        owner.execute(f"REVOKE ALL ON queuety_records FROM {user}")
        Probe(run.id).open("gate")
        worker.wait_for_log("Waiting for the store", "refused this user")
        owner.execute(grant)

    assert run.get(TIMEOUT) == {}
