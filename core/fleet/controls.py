"""What operators tell the fleet: pauses, which outlast restarts, and orders to running hosts."""

import json
import uuid
from typing import Literal, NamedTuple

from pydantic import BaseModel

from watchbill.core.redis.store import Store

ORDER_TTL = 300


class Pause(NamedTuple):
    """What is paused. None matches everything, so `Pause()` is the whole fleet."""

    supervisor: str | None = None
    connection: str | None = None
    queue: str | None = None

    def covers(self, supervisor: str | None, connection: str | None, queue: str | None) -> bool:
        return all(mine in (None, theirs) for mine, theirs in zip(self, (supervisor, connection, queue), strict=True))

    def overlaps(self, other: "Pause") -> bool:
        return all(None in (mine, theirs) or mine == theirs for mine, theirs in zip(self, other, strict=True))

    @property
    def level(self) -> str | None:
        """The narrowest thing that it names."""
        return next((field for field in ("queue", "supervisor", "connection") if getattr(self, field)), None)

    @property
    def scope(self) -> str:
        """What it applies to, in words."""
        named = [f"supervisor {self.supervisor}"] if self.supervisor else []
        if place := "/".join(filter(None, [self.connection, self.queue])):
            named.append(f"{'queue' if self.queue else 'connection'} {place}")
        return ", ".join(named) or "everything"


class Order(BaseModel):
    action: Literal["scale", "reload", "terminate"]
    supervisor: str | None = None
    processes: int | None = None  # for scale: the new ceiling and size; None returns to the config's
    who: str = ""  # if set, each run that gets the order writes it to the activity log
    id: str = ""


class Answer(BaseModel):
    master: str
    error: str | None = None


class Controls:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.pauses_key = store.key("paused")

    def pause(self, what: Pause) -> None:
        self.store.write(("SADD", self.pauses_key, json.dumps(what)))

    def resume(self, what: Pause, *, narrower: bool = False) -> list[Pause]:
        """Lift the pauses of `what`, and return them. Those inside it go too with `narrower`, or if it has none."""
        inside = [pause for pause in self.pauses() if what.covers(*pause)]
        own = [] if narrower else [pause for pause in inside if pause.level == what.level]
        return [pause for pause in own or inside if self.store.redis.srem(self.pauses_key, json.dumps(pause))]

    def pauses(self) -> list[Pause]:
        return [Pause(*json.loads(text)) for text in sorted(self.store.redis.smembers(self.pauses_key))]

    def send(self, masters: set[str], order: Order) -> str:
        """Give an order to these `watchbill run` processes. Returns the id that their answers come under."""
        order = order.model_copy(update={"id": uuid.uuid4().hex})
        self._push([self.store.key("orders", master) for master in masters], order)
        return order.id

    def next_order(self, master: str, wait: float) -> Order | None:
        found = self.store.redis.blpop([self.store.key("orders", master)], wait)
        return Order.model_validate_json(found[1]) if found else None

    def answer(self, order: Order, answer: Answer) -> None:
        self._push([self.store.key("answers", order.id)], answer)

    def next_answer(self, order_id: str, wait: float) -> Answer | None:
        found = self.store.redis.blpop([self.store.key("answers", order_id)], wait)
        return Answer.model_validate_json(found[1]) if found else None

    def _push(self, keys: list[str], message: BaseModel) -> None:
        text = message.model_dump_json()
        self.store.write(*(("RPUSH", key, text) for key in keys), *(("EXPIRE", key, ORDER_TTL) for key in keys))
