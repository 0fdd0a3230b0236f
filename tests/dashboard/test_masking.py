import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from watchbill.core.masking import MASK, MAX_TEXT, Masker


@pytest.mark.parametrize(
    "text",
    [
        "jobs.login('ana', password='hunter2 hunter2')",
        'jobs.login(api_key="it\\"s hunter2", n=1)',
        "jobs.login(token='hunter2hunter2...",
        "{'clientSecret': 'hunter2'}",
        "f(credentials={'a': 'x', 'b': 'hunter2'})",
        "GET https://api.example/x?access_token=hunter2&page=2",
        "redis://ana:hunter2@cache:6379/0",
        "Authorization: Bearer hunter2",
        "401 for Authorization: Token hunter2",
        "authorization: ApiKey hunter2",
        'Authorization: Digest username="ana", response="hunter2"',
        "Cookie: theme=dark; sid=hunter2",
        "[('Accept', '*/*'), ('Authorization', 'Token hunter2')]",
        "headers['X-Api-Key'] = 'hunter2'",
        '{\\"password\\": \\"hunter2\\"}',
        "Invalid API key: hunter2",
        "Wrong password 'hunter2' for ana",
        "mysqldump --password hunter2",
        "verification_code=hunter2",
        "shop.CardDeclined: token=hunter2",
        "settings.SECRET_KEY: hunter2",
        "<Login><Password>hunter2 hunter2</Password></Login>",
        "'password' => 'hunter2'",
        "DETAIL: Key (token)=(hunter2) already exists.",
        "https://hunter2hunter2hunter2@git.example/shop",
        "https://files.example/a.pdf?sv=1&sig=hunter2",
        "jobs.mail(reset_link='https://shop.example/reset/MQ/hunter2/')",
        "Choose a password at https://shop.example/accounts/reset/MQ/cxk2ab-0123hunter2/ today",
        '<a href="https://shop.example/password_reset?code=hunter2hunter2">',
        "jobs.mail(url='https://shop.example/Verify-Email/hunter2hunter2hunter2')",
        "f(one_time_code='hunter2', login_link='hunter2', reset_hash='hunter2')",
        "No such intent pi_3Mtw_secret_YrKJUKribchunter2VhfZluoGH",
        "sk_live_hunter2hunter2",
        "eyJhbGciOiJIUzI1NiJ9.hunter2.abc",
        "-----BEGIN RSA PRIVATE KEY-----\nhunter2\n-----END RSA PRIVATE KEY-----",
        "Zq8Lm3Xv9Rt2hunter2Kp5Wn7Yb4Hc6Jd1Fs",
    ],
)
def test_secrets_in_prose_are_masked(text):
    assert "hunter2" not in Masker().text(text)


@pytest.mark.parametrize(
    "text",
    [
        "jobs.send('ana@example.com', author='bo', order=1234567890123456)",
        "KeyError: 'user'",
        "503 from https://verify.example/v2/services/1234567890 and https://shop.example/confirm/17/",
        "Missing key: order_id",
        "Missing key 'address_line1' in the order",
        "Duplicate key: 4211",
        "Unexpected token: END",
        "Invalid signature: expired",
        "f(cache_key='user:1', max_tokens=200, card_id=7)",
        "The password is too short",
        "<User>ana</User> has no <token>, says ssh://deploy@shop.example",
        "jobs.fetch(image_url='https://shop.example/a.png', signal=9)",
        "    raise\nshop.CardDeclined: Not enough funds",
        "3f2b8c1e-9a47-4d2e-b6f1-0c5d7e8a9b10 at 1798221600000",
        'File "/srv/shop/tokens.py", line 12, in make_token',
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert Masker().text(text) == text


def test_values_are_masked_by_name_and_by_shape_at_any_depth():
    value = {"args": [7, "4242 4242 4242 4242", 4242424242424242], "kwargs": {"a": [{"X-Api-Key": [1]}], "Born": 1990}}
    assert Masker(["born"]).value(value) == {
        "args": [7, MASK, MASK],
        "kwargs": {"a": [{"X-Api-Key": MASK}], "Born": MASK},
    }


def test_huge_and_deep_values_are_cut_down():
    deep = []
    for _ in range(5000):
        deep = [deep]
    shown = Masker().value([deep, ["a=" * 500_000] * 1000, list(range(10**6))])
    assert len(json.dumps(shown)) < 3 * MAX_TEXT


@given(st.text(max_size=40))
def test_no_password_shows_through_its_repr(secret):
    assert Masker().text(f"login(password={secret!r}, n=1)") == f"login(password={MASK}, n=1)"
