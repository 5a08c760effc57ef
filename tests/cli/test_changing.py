"""retry, cancel, pause, resume and purge."""

from tests.cli.running import reaching
from tests.support.probe import Probe


def test_retry_with_a_corrected_state(cli, fail):
    run = fail()
    assert cli.json("retry", run.id[:8], "--wait", exit=1)["status"] == "failed"
    assert cli.json("retry", run.id[:8], "--state", '{"error": null}')["ids"] == [run.id]
    assert run.get(timeout=30)["error"] is None
    assert Probe(run.id).count("prepare") == 1
    assert "Only a failed run" in cli("retry", run.id, exit=4).stderr


def test_retry_from_a_label(cli, fail):
    run = fail()
    cli("retry", run.id, "--from-label", "start", "--state", '{"error": null}', "--wait")
    assert Probe(run.id).count("prepare") == 2


def test_retry_by_name_tells_what_it_skips(cli, checked, fail):
    first, second, permanent = fail(), fail(), fail(permanent=True)
    for run in (first, second, permanent):
        Probe(run.id).open("mended")
    by_name = ("retry", "--name", checked.name)
    preview = cli(*by_name, "--dry-run")
    assert preview.stdout.split() == [first.id, second.id]
    assert "Skipping 1 failed run" in preview.stderr
    assert cli.json(*by_name, "--older-than", "1h")["ids"] == []
    assert cli.json(*by_name, "--cause", "cli.check:PermanentError", "--force")["ids"] == [permanent.id]
    assert cli.json(*by_name, "--limit", 1, "--newer-than", "1h")["ids"] == [first.id]
    reaching("completed", first), reaching("completed", permanent)
    assert second.status == "failed"


def test_pause_resume_and_cancel_by_id(cli, approval):
    run = reaching("waiting", approval.dispatch())
    cli("pause", run.id[:8])
    assert run.status == "paused"
    assert f"resume {run.id}" in cli("show", run.id).stdout
    cli("resume", run.id[:8])
    assert run.status == "waiting"
    assert cli("cancel", run.id[:8]).stdout == f"Cancelled run {run.id}.\n"
    assert cli.json("watch", run.id, exit=1)["status"] == "cancelled"


def test_pause_resume_and_cancel_by_name(cli, queuety, approval, monkeypatch):
    monkeypatch.setattr("celery_queuety.cli.steering.PAGE", 2)
    runs = [reaching("waiting", run) for run in approval.dispatch_many([{}] * 3)]
    other = queuety.workflow(approval.name + "-other").sleep(3600).dispatch()
    assert len(cli.json("cancel", "--name", approval.name, "--dry-run")["ids"]) == 3
    for command, status in (("pause", "paused"), ("resume", "waiting"), ("cancel", "cancelled")):
        assert cli(command, "--name", approval.name).stdout.endswith(" 3 runs.\n")
        assert [run.status for run in runs] == [status] * 3
    assert other.status == "waiting"


def test_a_run_that_refuses_does_not_stop_the_others(cli, approval):
    ended, waiting = approval.dispatch_many([{}, {}])
    ended.cancel()
    assert cli.json("pause", ended.id, waiting.id, exit=4)["ids"] == [waiting.id]


def test_an_unknown_id_changes_no_run(cli, approval):
    run = reaching("waiting", approval.dispatch())
    cli("cancel", run.id, "00000000-0000", exit=3)
    assert run.status == "waiting"


def test_purge_spares_failed_runs_unless_asked(cli, queuety, checked, fail):
    completed, failed, by_id = reaching("completed", checked.dispatch()), fail(), fail()
    by_name = ("purge", "--name", checked.name)
    assert cli.json(*by_name, "--dry-run") == {"ids": [completed.id], "dry_run": True}
    assert cli.json(*by_name, "--older-than", "1d")["ids"] == []
    assert cli.json(*by_name) == {"ids": [completed.id], "dry_run": False}
    cli("purge", by_id.id[:8])
    assert [run.id for run in queuety.list_runs(checked.name)] == [failed.id]
    assert cli.json(*by_name, "--status", "failed")["ids"] == [failed.id]
