"""The manual's example of a run in the user's transaction."""

from sqlalchemy import text
from sqlalchemy.orm import Session


def place_order(engine, fulfil, order_id):
    with Session(engine) as session, session.begin():
        session.execute(text("INSERT INTO orders (id) VALUES (:id)"), {"id": order_id})
        return fulfil.dispatch({"order": order_id}, connection=session)
