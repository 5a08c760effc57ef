"""The actors that dramatiq-workflow runs. It passes no results on, so a Redis hash holds each run's state."""

import json

import dramatiq
import redis
from dramatiq.brokers.redis import RedisBroker
from dramatiq.rate_limits.backends import RedisBackend
from dramatiq_workflow import WorkflowMiddleware

from benchmarks import shapes
from benchmarks.shapes import State
from benchmarks.sides.base import announce_ready, worker_config


class AnnounceReady(dramatiq.Middleware):
    def after_worker_boot(self, broker: dramatiq.Broker, worker: dramatiq.Worker) -> None:
        announce_ready()


class Actors:
    def __init__(self, url: str):
        self.redis = redis.Redis.from_url(url)
        self.broker = RedisBroker(url=url)
        self.broker.add_middleware(WorkflowMiddleware(RedisBackend(url=url)))
        self.broker.add_middleware(AnnounceReady())

        @dramatiq.actor(broker=self.broker)
        def advance(run_id: str, after_group: bool, last: bool) -> None:
            results = self.read(f"{run_id}:branches") if after_group else {}
            self.write(run_id, results | shapes.advance(self.read(run_id) | results))
            if last:
                finish(run_id)

        @dramatiq.actor(broker=self.broker)
        def branch(run_id: str, key: str) -> None:
            # Results wait in a hash of their own, or each branch would load all of its siblings'.
            self.write(f"{run_id}:branches", {key: shapes.observe(self.read(run_id))})

        @dramatiq.actor(broker=self.broker)
        def finish(run_id: str) -> None:
            self.redis.rpush(f"{run_id}:finished", 1)

        self.advance, self.branch, self.finish = advance, branch, finish

    def read(self, key: str) -> State:
        return {field.decode(): json.loads(value) for field, value in self.redis.hgetall(key).items()}

    def write(self, key: str, update: State) -> None:
        self.redis.hset(key, mapping={field: json.dumps(value) for field, value in update.items()})


def worker_broker() -> None:
    dramatiq.set_broker(Actors(worker_config()["url"]).broker)
