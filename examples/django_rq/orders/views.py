from django.db import transaction
from django.http import JsonResponse
from django.shortcuts import get_object_or_404
from django.views.decorators.http import require_POST

from orders.models import Order
from orders.tasks import send_receipt


@require_POST
@transaction.atomic
def place(request):
    order = Order.objects.create(email=request.POST["email"])
    job = send_receipt.delay(order.id)  # sent when this view's transaction commits
    if request.POST.get("card") == "declined":
        transaction.set_rollback(True)  # no order, so no receipt
        return JsonResponse({"error": "declined"}, status=402)
    return JsonResponse({"order": order.id, "job": job.id})


def show(request, order_id):
    return JsonResponse({"receipt_sent": get_object_or_404(Order, id=order_id).receipt_sent})
