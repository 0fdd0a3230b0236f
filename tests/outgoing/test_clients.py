import asyncio
import contextlib
import socket
import ssl
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import requests
import urllib3
from support.slow_server import slow_server

from watchbill.adapters.outgoing import install, watching
from watchbill.core.config.jobs import Outgoing

pytestmark = pytest.mark.timeout(60)

CUT_OFF = (requests.Timeout, requests.ConnectionError, urllib3.exceptions.HTTPError, httpx.TimeoutException)
NO_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # saves httpx from loading certificates for each client


def with_requests(url, **options):
    return requests.get(url, **options).content


def with_urllib3(url, **options):
    with urllib3.PoolManager(retries=urllib3.Retry(read=0, connect=0, redirect=20, total=None)) as manager:
        return manager.request("GET", url, **options).data


def with_httpx(url, **options):
    return httpx.get(url, follow_redirects=True, verify=NO_TLS, **options).content


def with_async_httpx(url, **options):
    async def fetch():
        async with httpx.AsyncClient(follow_redirects=True, verify=NO_TLS) as client:
            return (await client.get(url, **options)).content

    return asyncio.run(fetch())


@pytest.fixture(params=[with_requests, with_urllib3, with_httpx, with_async_httpx])
def get(request):
    return request.param


@pytest.fixture
def remote(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with slow_server() as running:
        yield running


@contextlib.contextmanager
def job(**settings):
    install(Outgoing(**{"slow": 0.1, "timeout": 0.3, **settings}))
    slow = []
    with watching(lambda *call: slow.append(call)):
        yield slow


@pytest.mark.parametrize("path", ["/silent", "/drip", "/drip_headers", "/hops/9"])
def test_a_call_with_no_timeout_is_cut_off_and_recorded_once(get, remote, path):
    with job() as slow, pytest.raises(CUT_OFF):
        get(remote.url + path)
    assert [call[:2] for call in slow] == [(remote.host, path)]
    assert slow[0][2] >= 0.29


@pytest.mark.parametrize("timeout", [5.0, 60])
def test_a_call_keeps_its_own_timeout(get, remote, timeout):
    with job(timeout=0.1) as slow:
        assert get(f"{remote.url}/drip/5", timeout=timeout) == b"xxxxx"
    assert len(slow) == 1


def test_timeout_none_counts_as_not_set(get, remote):
    with job(), pytest.raises(CUT_OFF):
        get(f"{remote.url}/drip", timeout=None)


def test_a_timeout_on_the_client_counts_as_set(remote):
    with job(timeout=0.1):
        assert urllib3.PoolManager(timeout=30).request("GET", f"{remote.url}/late/0.2").data == b"ok"
        assert httpx.Client(timeout=30, verify=NO_TLS).get(f"{remote.url}/late/0.2").content == b"ok"


def test_a_server_that_does_not_accept_meets_the_connect_timeout(get):
    with socket.create_server(("127.0.0.1", 0), backlog=0) as full, contextlib.ExitStack() as fillers:
        for _ in range(4):
            filler = fillers.enter_context(socket.socket())
            filler.setblocking(False)
            filler.connect_ex(full.getsockname())
        with job(connect_timeout=0.2, timeout=600), pytest.raises(CUT_OFF) as failure:
            get(f"http://127.0.0.1:{full.getsockname()[1]}/")
    assert "ConnectTimeout" in repr(failure.value)


def test_nothing_changes_outside_a_job(get, remote):
    with job(timeout=0.1) as slow:
        pass
    assert get(f"{remote.url}/late/0.2") == b"ok"
    assert slow == []


def test_a_fast_call_is_not_recorded(get, remote):
    with job(slow=50, timeout=50) as slow:
        assert get(f"{remote.url}/ok") == b"ok"
    assert slow == []


def test_a_record_has_no_credentials_or_query(get, remote):
    with job(timeout=50) as slow:
        get(f"http://user:secret@{remote.host}/late/0.11;session=secret?token=secret#secret")
        assert [call[:2] for call in slow] == [(remote.host, "/late/0.11")]


def test_a_fault_in_recording_does_not_fail_the_call(get, remote, caplog):
    install(Outgoing(slow=0))
    with watching(lambda *call: 1 / 0):
        assert get(f"{remote.url}/ok") == b"ok"
    assert "not recorded: ZeroDivisionError" in caplog.text


def test_retries_share_the_total_and_stop_with_it(remote):
    session = requests.Session()
    retry = urllib3.Retry(total=50, status_forcelist=[503])
    session.mount("http://", requests.adapters.HTTPAdapter(max_retries=retry))
    with job() as slow, pytest.raises(requests.Timeout, match=r"\[outgoing\] timeout of 0.3 s"):
        session.get(f"{remote.url}/busy")
    assert len(slow) == 1
    assert len(remote.asked) <= 3


def test_a_pool_used_directly_is_covered(remote):
    pool = urllib3.HTTPConnectionPool("127.0.0.1", remote.server_port)
    with job() as slow, pytest.raises(urllib3.exceptions.ReadTimeoutError):
        pool.urlopen("GET", "/silent?token=secret")
    assert [call[:2] for call in slow] == [(remote.host, "/silent")]


def test_an_upload_that_is_never_read_is_cut_off(remote):
    for post in (requests.post, lambda url, data: httpx.post(url, content=data, timeout=None, verify=NO_TLS)):
        with job(), pytest.raises(CUT_OFF):
            post(f"{remote.url}/silent", data=(bytes(65536) for _ in range(100_000)))


def test_a_kept_connection_is_not_limited_by_its_last_call(remote):
    for client in (requests.Session(), httpx.Client(timeout=None, verify=NO_TLS)):
        with job(timeout=0.5), contextlib.suppress(*CUT_OFF):
            client.get(f"{remote.url}/ok")
        assert client.get(f"{remote.url}/late/0.6").content == b"ok"


def test_a_streamed_body_is_limited_and_recorded_once(remote):
    async def stream():
        async with httpx.AsyncClient(verify=NO_TLS) as client, client.stream("GET", f"{remote.url}/drip") as response:
            await response.aread()

    with job() as slow:
        with pytest.raises(CUT_OFF):
            list(requests.get(f"{remote.url}/drip", stream=True).iter_content(1))
        with pytest.raises(CUT_OFF), httpx.stream("GET", f"{remote.url}/drip", verify=NO_TLS) as response:
            response.read()
        with pytest.raises(CUT_OFF):
            asyncio.run(stream())
        assert len(slow) == 3
    assert len(slow) == 3


def test_time_that_the_job_spends_between_reads_does_not_count(remote):
    with job(timeout=1.5):
        response = requests.get(f"{remote.url}/drip/3", stream=True)
        time.sleep(1.6)
        assert response.content == b"xxx"


def test_a_body_that_is_never_read_is_recorded_when_the_job_ends(remote):
    with job(timeout=50) as slow:
        response = requests.get(f"{remote.url}/late/0.11", stream=True)
    assert response.ok
    assert len(slow) == 1


def test_threads_of_the_job_are_covered_and_others_are_not(remote):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        go = threading.Event()
        other = ThreadPoolExecutor(1).submit(lambda: go.wait() and with_requests(f"{remote.url}/late/0.4"))
        with job() as slow:
            go.set()
            assert isinstance(pool.submit(with_requests, f"{remote.url}/silent").exception(), requests.Timeout)
            thread = threading.Thread(target=pytest.raises, args=[CUT_OFF, with_requests, f"{remote.url}/drip"])
            thread.start()
            thread.join()
            assert other.result() == b"ok"
    assert [call[1] for call in slow] == ["/silent", "/drip"]


def test_a_dripping_tls_server_is_cut_off(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -days 1"
    files = ["-keyout", key, "-out", certificate]
    subprocess.run([*request.split(), "-addext", "subjectAltName=IP:127.0.0.1", *files], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with slow_server(tls) as remote, requests.Session() as session:
        session.trust_env, session.verify = False, str(certificate)
        client = httpx.Client(verify=ssl.create_default_context(cafile=certificate), trust_env=False)
        for each in (session, client):
            with job(timeout=50):
                assert each.get(f"{remote.url}/ok").content == b"ok"
            with job(), pytest.raises(CUT_OFF):
                each.get(f"{remote.url}/drip")


def test_install_imports_no_client_and_covers_those_imported_in_a_job(remote):
    script = f"""
import sys
from watchbill.adapters.outgoing import install, watching
from watchbill.core.config.jobs import Outgoing
install(Outgoing())
install(Outgoing(slow=0.1, timeout=0.2))
assert not {{"requests", "urllib3", "httpx", "httpcore"}} & set(sys.modules)
with watching(lambda host, path, seconds: print(path)):
    for name in ("requests", "httpx"):
        try:
            __import__(name).get("{remote.url}/drip")
        except Exception:
            print("cut")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=50)
    assert (done.stdout.split(), done.stderr) == (["/drip", "cut"] * 2, "")
