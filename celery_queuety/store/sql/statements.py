"""All that is ever asked of the tables, for both databases.

Each statement names one row or one range of an index, so its plan is the same at any size.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, ColumnElement, Dialect, Double, Text, cast, func, null, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.sql import literal_column
from sqlalchemy.types import TypeEngine

from celery_queuety.store.sql.tables import Tables, as_sql


class Statements(NamedTuple):
    guards: dict[str, str]
    """Each finds a row if it is broken."""
    writes: dict[str, str]
    due: str
    hold: str
    """Run for each row of `due`, with that row's text as the variable `found_text`."""
    queries: dict[str, str]
    """Each finds rows of a text and a number."""


def compile_statements(tables: Tables, dialect: Dialect, variable: Callable[[str, str], str]) -> Statements:
    """`variable(name, SQL type)` spells `found_text`, or a call's argument, whose name is its position."""

    def argument(name: int | str, kind: type[TypeEngine[Any]] = Text) -> ColumnElement[Any]:
        return literal_column(variable(str(name), kind().compile(dialect)), kind)

    insert: Any = postgresql.insert if dialect.name == "postgresql" else sqlite.insert
    records, indexes = tables.records, tables.indexes
    cell, entry = records.c, indexes.c
    name, key, text = argument(1), argument(2), argument(3)

    def put(insertion: Any, value: Callable[[Any], Any] = lambda new: new) -> Any:
        return insertion.on_conflict_do_update(
            index_elements=records.primary_key, set_={"value": value(insertion.excluded.value)}
        )

    def plus(amount: Any) -> Any:
        return cast(cast(cell.value, BigInteger) + cast(amount, BigInteger), Text)

    the_cell = (cell.name == name) & (cell.field == key)
    stored = select(cell.value).where(the_cell).scalar_subquery()
    new_cell = insert(records).values(name=name, field=key, value=text)
    numbered = select(cell.name, cell.field + "/" + cell.value, text).where(the_cell)
    new_entry = insert(indexes).values(name=name, member=key, score=argument(3, Double))
    in_span = (entry.name == name) & entry.score.between(argument(2, Double), argument(3, Double))
    span = select(entry.member, entry.score).where(in_span).limit(argument(4, BigInteger))
    rising = span.order_by(entry.score, entry.member)
    no_text, no_number = cast(null(), Text), cast(null(), Double)

    guards = {
        "equal": select(1).where(func.coalesce(stored, "") != text),
        "at_most": select(1).where(cast(func.coalesce(stored, "0"), BigInteger) > argument(3, BigInteger)),
    }
    writes = {
        "put": put(new_cell),
        "index": new_entry.on_conflict_do_update(
            index_elements=indexes.primary_key, set_={"score": new_entry.excluded.score}
        ),
        "unindex": indexes.delete().where(entry.name == name, entry.member == key),
        "clear": records.delete().where(the_cell),
        "add": put(new_cell, plus),
        "put_numbered": put(insert(records).from_select(list(cell), numbered)),
        "drop": records.delete().where(cell.name == name),
    }
    hold = indexes.update().where(entry.name == name, entry.member == argument("found_text"))
    queries = {
        "get": select(func.coalesce(stored, ""), no_number),
        "fields": select(cell.field, no_number).where(cell.name == name).order_by(cell.field),
        "values": select(cell.value, no_number).where(cell.name == name).order_by(cell.field),
        "rising": rising,
        "falling": span.order_by(entry.score.desc(), entry.member.desc()),
        "count": select(no_text, cast(func.count(), Double)).where(in_span),
    }

    def compiled(group: dict[str, Any]) -> dict[str, str]:
        return {label: as_sql(statement, dialect) for label, statement in group.items()}

    return Statements(
        compiled(guards),
        compiled(writes),
        as_sql(rising.with_for_update(skip_locked=True), dialect),
        as_sql(hold.values(score=argument(5, Double)), dialect),
        compiled(queries),
    )
