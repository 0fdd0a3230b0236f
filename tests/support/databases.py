"""Two SQLite databases behind each way of opening a transaction, with one interface."""

import contextlib
import sqlite3

import sqlalchemy
from sqlalchemy import orm

NAMES = ("default", "other")


class Rollback(Exception):
    pass


class Base(orm.DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "orders"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    tag: orm.Mapped[str]


def create(path):
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("create table orders (id integer primary key, tag text)")
    return path


def engine_for(path):
    """With SQLAlchemy sending BEGIN, without which Python's SQLite driver gets savepoints wrong."""
    engine = sqlalchemy.create_engine(f"sqlite:///{path}", connect_args={"isolation_level": None})
    sqlalchemy.event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))
    return engine


@contextlib.contextmanager
def rolled_back(block):
    with contextlib.suppress(Rollback), block as entered:
        yield entered
        raise Rollback


class Django:
    """Run in a process of its own, since Django's settings are global."""

    def __init__(self, folder):
        import django
        from django.conf import settings

        databases = {name: {"ENGINE": "django.db.backends.sqlite3", "NAME": create(folder / name)} for name in NAMES}
        settings.configure(DATABASES=databases, RQ_QUEUES={})
        django.setup()

    @contextlib.contextmanager
    def transaction(self, name="default"):
        from django.db import transaction

        with transaction.atomic(name):
            yield name

    def savepoint(self, handle):
        return self.transaction(handle)

    def insert(self, handle, tag):
        from django.db import connections

        connections[handle].cursor().execute("insert into orders (tag) values (%s)", [tag])


class Sessions:
    def __init__(self, folder):
        self.engines = {name: engine_for(create(folder / name)) for name in NAMES}

    def transaction(self, name="default"):
        return orm.sessionmaker(self.engines[name]).begin()

    def savepoint(self, handle):
        return handle.begin_nested()

    def insert(self, handle, tag):
        handle.execute(sqlalchemy.insert(Order).values(tag=tag))


class Connections(Sessions):
    def transaction(self, name="default"):
        return self.engines[name].begin()


KINDS = {"django": Django, "session": Sessions, "connection": Connections}
