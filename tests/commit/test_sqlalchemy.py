import asyncio
import contextvars
import gc

import pytest
from sqlalchemy import event, exc, select, text
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine
from sqlalchemy.orm import Session
from support.databases import Order, rolled_back

from watchbill.adapters.commit.in_sqlalchemy import _writes

pytestmark = pytest.mark.parametrize(("kind", "framework"), [("session", "rq")])


@pytest.mark.parametrize("flush", [False, True])
def test_a_session_that_began_by_itself_holds_jobs_once_it_has_changes(producer, db, flush):
    with Session(db.engines["default"]) as session:
        for end in (session.rollback, session.close, session.commit):
            session.add(Order(tag="new"))
            if flush:
                session.flush()
            producer.send(end.__name__)
            assert producer.sent() == []
            end()
    assert producer.sent() == ["commit"]


def test_reading_a_row_after_the_commit_does_not_swallow_the_job(producer, db):
    with Session(db.engines["default"]) as session:
        session.add(order := Order(tag="new"))
        session.commit()
        producer.send(order.id)
        assert session.in_transaction()
    assert producer.sent() == [1]


def test_a_changed_attribute_holds_jobs(producer, db):
    with Session(db.engines["default"]) as session:
        session.add(order := Order(tag="new"))
        session.commit()
        order.tag = "paid"
        producer.send("paid")
        assert producer.sent() == []
        session.commit()
    assert producer.sent() == ["paid"]


def test_a_connection_that_commits_as_it_goes(producer, db):
    with db.engines["default"].connect() as connection:
        connection.execute(select(Order))
        producer.send("only read")
        db.insert(connection, "row")
        connection.begin_nested()
        producer.send("wrote")
        assert producer.sent() == ["only read"]
        connection.commit()
    assert producer.sent() == ["only read", "wrote"]


def test_an_autocommit_connection_holds_nothing(producer, db):
    from sqlalchemy import create_engine

    engine = create_engine(db.engines["default"].url, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection, Session(engine) as session:
        db.insert(connection, "row")
        db.insert(session, "row")
        producer.send("at once")
        assert producer.sent() == ["at once"]


def test_a_commit_that_fails_drops_them(producer, db):
    with pytest.raises(exc.IntegrityError), db.transaction() as session:
        session.execute(text("insert into orders values (1, 'first')"))
        session.add(Order(id=1, tag="twice"))
        producer.send("dropped")
    producer.send("next")
    assert producer.sent() == ["next"]


def test_a_session_inside_a_connections_transaction_waits_for_that(producer, db):
    with db.engines["default"].begin() as connection:
        with Session(connection) as session:
            session.add(Order(tag="new"))
            producer.send("job")
            session.commit()
        assert producer.sent() == []
    assert producer.sent() == ["job"]


def test_jobs_from_session_events_are_sent(producer, db):
    with Session(db.engines["default"]) as session:
        for name in ("after_flush", "after_commit"):
            event.listen(session, name, lambda *_, name=name: producer.send(name))
        session.add(Order(tag="new"))
        session.commit()
    assert sorted(producer.sent()) == ["after_commit", "after_flush"]


def test_a_transaction_begun_in_one_context_and_used_in_another(producer, db):
    """As FastAPI runs a dependency and then its endpoint."""
    session = Session(db.engines["default"])
    contextvars.copy_context().run(session.begin)
    contextvars.copy_context().run(lambda: (session.add(Order(tag="new")), producer.send("job")))
    assert producer.sent() == []
    contextvars.copy_context().run(session.commit)
    assert producer.sent() == ["job"]


def test_a_forgotten_session_is_still_collected(producer, db):
    session = Session(db.engines["default"])
    db.insert(session, "row")
    producer.send("never committed")
    del session
    gc.collect()
    assert db.engines["default"].pool.checkedout() == 0
    producer.send("next")
    assert producer.sent() == ["next"]


def test_async_tasks_each_wait_for_their_own_session(producer, db):
    async def main():
        engines = [create_async_engine(f"sqlite+aiosqlite:///{each.url.database}") for each in db.engines.values()]
        both_inside = asyncio.Barrier(2)

        async def request(engine, end):
            async with async_sessionmaker(engine)() as session:
                session.add(Order(tag=end))
                await session.flush()
                await both_inside.wait()
                producer.send(end)
                savepoint = await session.begin_nested()
                producer.send("in a savepoint")
                await savepoint.rollback()
                assert producer.sent() == []
                await both_inside.wait()
                await getattr(session, end)()

        await asyncio.gather(request(engines[0], "commit"), request(engines[1], "rollback"))
        for begin in (async_sessionmaker(engines[0]).begin, engines[0].begin):
            async with begin():
                await asyncio.to_thread(producer.send, "block")
                before = producer.sent()
            assert producer.sent() == [*before, "block"]
        for engine in engines:
            await engine.dispose()

    asyncio.run(main())
    assert producer.sent() == ["commit", "block", "block"]


def test_what_counts_as_a_write(producer, db):
    reads = ["SELECT last_update FROM t", "/* app */ (select 1)", "-- why\nWITH a AS (SELECT 1) SELECT * FROM a"]
    writes = [
        "update t set a = 1",
        "CALL charge(1)",
        "SELECT * FROM t FOR UPDATE",
        "WITH a AS (INSERT INTO t VALUES (1) RETURNING id) SELECT * FROM a",
        "WITH a AS (SELECT 1) UPDATE t SET b = 1",
    ]
    assert [statement for statement in reads + writes if _writes(statement)] == writes
    with rolled_back(db.engines["default"].connect()) as connection:
        connection.exec_driver_sql("delete from orders")
        producer.send("dropped")
    assert producer.sent() == []
