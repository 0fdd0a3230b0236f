from celery import shared_task

from orders.models import Order


@shared_task
def send_receipt(order_id):
    order = Order.objects.get(id=order_id)
    print(f"Sending a receipt for order {order.id}")
    order.receipt_sent = True
    order.save()
