"""A store's whole content as text, written and read by the server's own means and none of ours."""

import json
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import psycopg
import redis

from tests.support.postgres import find_postgres

DIRECTORY = Path(__file__).parent


def dump_redis(url):
    client = redis.Redis.from_url(url, decode_responses=True)
    content = {"hash": {}, "zset": {}}
    for key in client.scan_iter():
        kind = client.type(key)
        content[kind][key] = dict(
            client.hgetall(key) if kind == "hash" else client.zrange(key, 0, -1, withscores=True)
        )
    return json.dumps(content, indent=1, sort_keys=True)


def load_redis(url, text):
    client, content = redis.Redis.from_url(url), json.loads(text)
    for key, fields in content["hash"].items():
        client.hset(key, mapping=fields)
    for key, scores in content["zset"].items():
        client.zadd(key, scores)


def dump_sqlite(url):
    with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
        return "\n".join(connection.iterdump())


def load_sqlite(url, text):
    with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
        connection.executescript(text)


def dump_postgresql(url):
    text = subprocess.check_output([find_postgres("pg_dump"), "--inserts", "--no-owner", url], text=True)
    # Lines with a backslash are commands for psql.
    return "\n".join(line for line in text.splitlines() if line and not line.startswith(("--", "\\")))


def load_postgresql(url, text):
    with psycopg.connect(url) as connection:
        connection.execute(text)


STORES = {
    "redis": ("redis.json", dump_redis, load_redis),
    "sqlite": ("sqlite.sql", dump_sqlite, load_sqlite),
    "postgresql": ("postgresql.sql", dump_postgresql, load_postgresql),
}
