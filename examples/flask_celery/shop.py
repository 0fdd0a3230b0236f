import os
from pathlib import Path

from celery import Celery
from flask import Flask, abort, request
from sqlalchemy import create_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, sessionmaker

import watchbill

app = Flask(__name__)
celery = Celery(__name__, broker=os.environ["REDIS_URL"])
celery.conf.update(task_default_queue="default", task_routes={"shop.send_receipt": {"queue": "emails"}})
watchbill.install(celery)

engine = create_engine(f"sqlite:///{Path(__file__).parent / 'db.sqlite3'}")
Session = sessionmaker(engine)


class Base(DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "orders"
    id: Mapped[int] = mapped_column(primary_key=True)
    email: Mapped[str]
    receipt_sent: Mapped[bool] = mapped_column(default=False)


@app.cli.command()
def create_tables():
    Base.metadata.create_all(engine)


@celery.task
def send_receipt(order_id):
    with Session.begin() as session:
        order = session.get_one(Order, order_id)
        print(f"Sending a receipt for order {order.id}")
        order.receipt_sent = True


@app.post("/orders")
def place():
    with Session.begin() as session:
        session.add(order := Order(email=request.form["email"]))
        session.flush()
        job = send_receipt.delay(order.id)  # sent when this block commits
        if request.form.get("card") == "declined":
            session.rollback()  # no order, so no receipt
            return {"error": "declined"}, 402
        return {"order": order.id, "job": job.id}


@app.get("/orders/<int:order_id>")
def show(order_id):
    with Session() as session:
        order = session.get(Order, order_id) or abort(404)
        return {"receipt_sent": order.receipt_sent}
