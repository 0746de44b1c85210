"""A Valkey at its `maxmemory` refuses whatever would take more."""

from tests.operations.world import COUNT, HELD, held, job_state, policy, send, submit
from tests.support.database import wait_for
from tests.support.proxy import serve
from tests.support.valkey import run_valkey, shared_state


def test_a_job_can_be_deleted_while_the_store_is_full(mysql, running_reader, watch, connect, tmp_path):
    with run_valkey() as valkey:
        server, env = shared_state(valkey)
        with serve(tmp_path, policy(server), running_reader, env) as proxy, proxy.http("ana") as http:
            client, job = connect(proxy, "ana"), submit(http, COUNT)
            wait_for(lambda: job_state(http, job) == "SUCCEEDED")

            def beats():
                return int(valkey.run("INFO", "commandstats").partition("cmdstat_evalsha:calls=")[2].split(",")[0])

            with held(mysql):  # so that each beat has a slot to renew, which the store refuses
                send(connect(proxy, "bo"), HELD)
                wait_for(watch.busy)
                assert valkey.run("CONFIG", "SET", "maxmemory", "1") == "OK"
                before = beats()
                wait_for(lambda: beats() > before + 10)
                assert client.query(COUNT).reason == "unavailable"
                assert http.delete(f"/v1/jobs/{job}").json().get("state") == "EXPIRED"
                assert "cannot be reached" not in proxy.log()

            assert valkey.run("CONFIG", "SET", "maxmemory", "0") == "OK"
            assert client.query(COUNT).cells == [[b"2"]]
