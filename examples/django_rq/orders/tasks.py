from django_rq import job

from orders.models import Order


@job("emails")
def send_receipt(order_id):
    order = Order.objects.get(id=order_id)
    print(f"Sending a receipt for order {order.id}")
    order.receipt_sent = True
    order.save()
