"""Calls the REST routes of one long-lived sandbox, with shortcuts for its files."""


class SandboxRoutes:
    """Creates a sandbox with `fields`. A `route` is what follows /v1/sandboxes/ID/."""

    def __init__(self, client, **fields):
        self.client = client
        self.sandbox = client.create(**fields)

    def url(self, route):
        return f"/v1/sandboxes/{self.sandbox}/{route}"

    def request(self, method, route, /, body=None, headers=None, **query):
        return self.client.request(method, self.url(route), body, headers, **query)

    def call(self, method, route, /, body=None, headers=None, **query):
        return self.client.call(method, self.url(route), body, headers, **query)

    def events(self, route, /, headers=None, **query):
        return self.client.events("GET", self.url(route), None, headers, **query)

    def sh(self, command):
        return self.client.sh(self.sandbox, command)

    def put(self, path, content, **query):
        return self.call("PUT", "files", content, path=path, **query)

    def get(self, path):
        reply = self.request("GET", "files", path=path)
        assert reply.status == 200, reply.body
        return reply.body

    def names(self, route="dir", **query):
        """The paths in a listing, relative to /workspace. The listing must not be truncated."""
        listing = self.call("GET", route, **query)
        assert not listing["truncated"]
        return [item["path"].removeprefix("/workspace/") for item in listing["items"]]

    def workers(self):
        """Counts the sandbox's processes, less PID 1 and this probe.

        It signals each pid, because the guest's workers are hidden from /proc.
        """
        probe = "n=0; for ((p = 2; p < $$; p++)); do kill -0 $p 2> /dev/null && ((n++)); done; echo $n"
        return int(self.sh(probe))
