"""Runs a manifest's container as a process, with folders for its volumes."""

import base64
import re
import ssl
import subprocess
import urllib.error
from contextlib import contextmanager
from urllib.parse import urlsplit

from flatserve.cli.serve import serve
from tests.deploy.launching import announced, running
from tests.deploy.tools import get, image_variables, sandbox
from tests.support.processes import FLATSERVE

# What Kubernetes gives each pod, if its namespace has Services named flatserve and flatserve-http.
SERVICE_LINKS = {
    "FLATSERVE_SERVICE_HOST": "127.0.0.9",
    "FLATSERVE_SERVICE_PORT": "40123",
    "FLATSERVE_PORT": "tcp://127.0.0.9:40123",
    "FLATSERVE_HTTP_PORT": "tcp://127.0.0.9:8000",
}
_IN_THE_POD = re.compile(r"(^|=)(/(?:etc|mnt|models|tmp|var)\b)")


def secret_value(secret, key):
    return base64.b64decode(secret["data"][key])


class Pod:
    """Its paths are under `root`. It may write only to its volumes, and listens on loopback."""

    def __init__(self, spec, root, secrets=None):
        (self.container,) = spec["containers"]
        self._root, self._writable = root, []
        volumes = {volume["name"]: volume for volume in spec["volumes"]}
        for mount in self.container["volumeMounts"]:
            folder = self.path(mount["mountPath"])
            folder.mkdir(parents=True, exist_ok=True)
            if not mount.get("readOnly"):
                self._writable += ["--bind", folder, folder]
            for source in volumes[mount["name"]].get("projected", {}).get("sources", ()):
                for item in source["secret"]["items"]:
                    secret = secrets[source["secret"]["name"]]
                    (folder / item["path"]).write_bytes(secret_value(secret, item["key"]))
        given = {variable["name"]: variable["value"] for variable in self.container["env"]}
        links = SERVICE_LINKS if spec.get("enableServiceLinks", True) else {}
        self.variables = image_variables() | links | given | {"TMPDIR": "/tmp"}
        for name, value in self.variables.items():
            if name.startswith(("FLATSERVE_", "TMPDIR")):
                self.variables[name] = self._moved(value)
        self.arguments = [*map(self._moved, self.container["args"])]

    def path(self, inside):
        return self._root / inside[1:]

    def _moved(self, text):
        return _IN_THE_POD.sub(lambda found: found[1] + str(self.path(found[2])), text)

    def settings(self, monkeypatch):
        """As `serve` reads them."""
        with monkeypatch.context() as patch:
            for name, value in self.variables.items():
                patch.setenv(name, value)
            return serve.make_context("serve", self.arguments[1:]).params

    @contextmanager
    def started(self):
        """Yields the gRPC address. Leaving it kills the server, which would wait out its delay."""
        where = "--host=127.0.0.1", "--port=0", "--http-port=0"
        command = *sandbox("10001:10001"), *self._writable, *FLATSERVE, *self.arguments, *where
        with running(*command, env=self.variables, stdout=subprocess.PIPE) as self.process:
            address, metrics_url = announced(self.process)
            self.http_address = urlsplit(metrics_url).netloc
            yield address

    def probe(self, kind):
        """The status. As the kubelet does, it sends no token and checks no certificate."""
        action = self.container[f"{kind}Probe"]["httpGet"]
        url = f"{action.get('scheme', 'HTTP').lower()}://{self.http_address}{action['path']}"
        try:
            get(url, ssl._create_unverified_context())
        except urllib.error.HTTPError as error:
            with error:
                return error.status
        return 200
