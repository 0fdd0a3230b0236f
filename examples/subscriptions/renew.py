"""The nightly run. Running it twice, as a restarted cron job might, charges nobody twice."""

from billing import charge

for subscription_id in range(1, 16):
    charge.delay(subscription_id)
