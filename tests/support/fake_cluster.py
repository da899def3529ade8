"""An API server in memory, with list, watch and logs. Each trial job gets one pod that prints its X."""

import json
import re
import threading
import time
from http.server import ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from kubectl_zentune.model.jobs.pods import STUDY_LABEL
from kubectl_zentune.model.units import format_stamp
from tests.support.api_server import Handler, kubeconfig_text

_ADDRESS = re.compile(r"/(?:api/v1|apis/[^/]+/[^/]+)(?:/namespaces/([^/]+))?/([^/]+)(?:/([^/]+))?(/log)?")


def stamp():
    return format_stamp(time.time())


def _selected(item, namespace, query):
    labels = item["metadata"].get("labels") or {}
    terms = (term.partition("=") for term in query.get("labelSelector", "").split(",") if term)
    name = re.match(r"metadata\.name=(.*)", query.get("fieldSelector", ""))
    return (
        namespace in (None, item["metadata"].get("namespace"))
        and all(labels.get(key) == value if equals else key in labels for key, equals, value in terms)
        and (not name or item["metadata"]["name"] == name[1])
    )


class _Call(Handler):
    def do_GET(self):
        address, cluster = urlsplit(self.path), self.server
        query = dict(parse_qsl(address.query))
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        cluster.requests.append((time.monotonic(), self.command, address.path))
        if not (match := _ADDRESS.fullmatch(address.path)):
            return self.refuse(404, "404 page not found")
        namespace, plural, name, is_log = match.groups()
        if refusal := cluster.refuse(self.command, plural, name):
            return self.refuse(*refusal)
        if self.command == "POST":
            if query.get("dryRun") or plural == "selfsubjectaccessreviews":
                return self.reply(body | {"status": {"allowed": True}})
            if (namespace, body["metadata"]["name"]) in cluster.stored(plural):
                return self.refuse(409, "already exists")
            return self.reply(cluster.create(body, namespace))
        if query.get("watch"):
            return self.stream(cluster.changes(plural, namespace, query))
        if not name:
            return self.reply(cluster.page(plural, namespace, query))
        if (item := cluster.stored(plural).get((namespace, name))) is None:
            return self.refuse(404, f'{plural} "{name}" not found')
        if is_log:
            return self.stream(cluster.log(item, query))
        return self.reply(cluster.delete(item) if self.command == "DELETE" else item)

    do_POST = do_DELETE = do_GET


class FakeCluster(ThreadingHTTPServer):
    """A trial runs for `trial_seconds`, or with None until `finish` is called."""

    request_queue_size = 256

    def __init__(self, trial_seconds=0.0):
        super().__init__(("127.0.0.1", 0), _Call)
        self.trial_seconds = trial_seconds
        self.refuse = lambda verb, plural, name: None  # or (status, message)
        self.requests, self.trials = [], []
        self._objects, self._history = {}, []
        self._changed = threading.Condition()
        self._closed = False
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def kubeconfig(self, path, namespace="team"):
        server = {"server": f"http://127.0.0.1:{self.server_port}"}
        path.write_text(kubeconfig_text(server, {}, namespace=namespace))
        return str(path)

    def stored(self, plural):
        return self._objects.setdefault(plural, {})

    def items(self, plural):
        return list(self.stored(plural).values())

    def running(self):
        return [
            pod for pod in self.items("pods") if pod["status"].get("containerStatuses", [{}])[0].get("ready")
        ]

    def put(self, item, change="MODIFIED"):
        plural = f"{item['kind'].lower()}s"
        with self._changed:
            item = item | {"metadata": item["metadata"] | {"resourceVersion": str(len(self._history) + 1)}}
            key = (item["metadata"].get("namespace"), item["metadata"]["name"])
            if change == "DELETED":
                self.stored(plural).pop(key, None)
            else:
                self.stored(plural)[key] = item
            self._history.append((plural, change, item))
            self._changed.notify_all()
        return item

    def create(self, item, namespace="team"):
        with self._changed:
            added = {"uid": f"uid-{len(self._history)}", "creationTimestamp": stamp(), "generation": 1}
            if item["kind"] != "Node":
                added["namespace"] = namespace
            item = self.put(item | {"metadata": added | item["metadata"]}, "ADDED")
            if item["kind"] == "PyTorchJob" and STUDY_LABEL in item["metadata"].get("labels", {}):
                self.trials.append(item)
                self._run(item)
        return item

    def delete(self, item):
        with self._changed:
            name = item["metadata"]["name"]
            if pod := self.stored("pods").get((item["metadata"].get("namespace"), f"{name}-worker-0")):
                self.put(pod, "DELETED")
            return self.put(item, "DELETED")

    def _run(self, job):
        template, name = job["spec"]["pytorchReplicaSpecs"]["Worker"]["template"], job["metadata"]["name"]
        own = {"job-name": name, "replica-type": "worker", "replica-index": "0"}
        metadata = {
            "name": f"{name}-worker-0",
            "labels": template["metadata"]["labels"]
            | {f"training.kubeflow.org/{k}": v for k, v in own.items()},
            "ownerReferences": [{"controller": True, "kind": job["kind"], "uid": job["metadata"]["uid"]}],
        }
        container = {"name": "pytorch", "ready": True, "state": {"running": {"startedAt": stamp()}}}
        pod = {"kind": "Pod", "metadata": metadata, "spec": template["spec"] | {"nodeName": "a"}}
        status = {"phase": "Running", "containerStatuses": [container]}
        pod = self.create(pod | {"status": status}, job["metadata"]["namespace"])
        if self.trial_seconds is not None:
            timer = threading.Timer(self.trial_seconds, self.finish, [pod])
            timer.daemon = True
            timer.start()

    def finish(self, pod, code=0, reason="Completed"):
        began = pod["status"]["containerStatuses"][0]["state"]["running"]["startedAt"]
        ending = {"exitCode": code, "reason": reason, "startedAt": began, "finishedAt": stamp()}
        container = {"name": "pytorch", "state": {"terminated": ending}}
        with self._changed:
            if self._is_running(pod):
                phase = "Failed" if code else "Succeeded"
                self.put(pod | {"status": {"phase": phase, "containerStatuses": [container]}})

    def _is_running(self, pod):
        now = self.stored("pods").get((pod["metadata"]["namespace"], pod["metadata"]["name"]))
        return bool(now) and now["status"]["phase"] == "Running" and not self._closed

    def log(self, pod, query):
        env = {each["name"]: each.get("value") for each in pod["spec"]["containers"][0].get("env", [])}
        yield f"{pod['metadata']['creationTimestamp'][:-1]}.000000000Z loss={env.get('X', 0)}\n".encode()
        with self._changed:
            self._changed.wait_for(lambda: not (query.get("follow") and self._is_running(pod)))

    def page(self, plural, namespace, query):
        with self._changed:
            items = [item for item in self.items(plural) if _selected(item, namespace, query)]
            version = str(len(self._history))
        start = int(query.get("continue", 0))
        end = start + int(query.get("limit", len(items)))
        metadata = {"resourceVersion": version, "continue": str(end) if end < len(items) else ""}
        return {"metadata": metadata, "items": items[start:end]}

    def changes(self, plural, namespace, query):
        seen = int(query.get("resourceVersion", 0))
        while not self._closed:
            with self._changed:
                if len(self._history) == seen and not self._changed.wait(60):  # as often as a real server
                    news = [(plural, "BOOKMARK", {"metadata": {"resourceVersion": str(seen)}})]
                else:
                    news, seen = self._history[seen:], len(self._history)
            for kind, change, item in news:
                if kind == plural and (change == "BOOKMARK" or _selected(item, namespace, query)):
                    yield {"type": change, "object": item}

    def handle_error(self, request, client_address):
        pass  # clients hang up on purpose

    def close(self):
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self.shutdown()
        self.server_close()
