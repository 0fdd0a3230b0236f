from django.apps import AppConfig

import watchbill


class OrdersConfig(AppConfig):
    name = "orders"

    def ready(self):
        import django_rq

        watchbill.install(django_rq.get_queue())
