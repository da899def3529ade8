"""On a cluster, a trial's pods reach each other, and a sidecar on loopback gets only reads."""

import pytest

from tests.support.builders import pytorchjob

SERVER = """
import http.server, sys
class Handler(http.server.BaseHTTPRequestHandler):
    writes = 0
    def do_GET(self):
        self.send_response(200); self.end_headers(); self.wfile.write(b"%d" % Handler.writes)
    def do_PUT(self):
        Handler.writes += 1; self.do_GET()
server = http.server.HTTPServer(("", int(sys.argv[1])), Handler)
"""
TRAINER = """
import os, threading, time, urllib.request as http
def ask(url, method="GET"):
    while True:
        try:
            return http.urlopen(http.Request(url, method=method)).read()
        except OSError:
            time.sleep(0.2)
threading.Thread(target=server.serve_forever, daemon=True).start()
ask(f"http://{os.environ['MASTER_ADDR']}:8001/own", "PUT")
ask("http://localhost:8002/sidecar", "PUT")
if os.environ["RANK"] == "0":
    while Handler.writes < 2:
        time.sleep(0.2)
    print(f"loss={Handler.writes + int(ask('http://localhost:8002'))}")
"""


@pytest.mark.parametrize("words", [(), ("--no-probe",)])
def test_own_pods_are_free_and_a_sidecar_is_not(plugin, namespace, words):
    job = pytorchjob(["python", "-c", SERVER + TRAINER, "8001"], master=True)
    for replica in job["spec"]["pytorchReplicaSpecs"].values():
        pod = replica["template"]["spec"]
        command = ["python", "-c", SERVER + "server.serve_forever()", "8002"]
        sidecar = {"name": "relay", "image": pod["containers"][0]["image"], "command": command}
        pod["initContainers"] = [sidecar | {"restartPolicy": "Always"}]
    options = (
        "--env",
        "X=1",
        "--minimize",
        "loss",
        "--no-baseline",
        "--confirm",
        0,
        "--timeout-per-trial",
        90,
    )
    result = plugin.json("tune", "-f", plugin.write("job.yaml", job), *options, *words, *namespace.flags)
    assert [trial["value"] for trial in result["trials"]] == [2]
    assert [each["address"] for each in result["held_writes"]] == ["http://localhost:8002/sidecar"]
