"""A new sandbox on a server, with its routes by their short names."""


class SandboxRoutes:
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
        """The paths, from the workspace, of a listing that has to be whole."""
        listing = self.call("GET", route, **query)
        assert not listing["truncated"]
        return [item["path"].removeprefix("/workspace/") for item in listing["items"]]

    def workers(self):
        """How many processes the guest has beside the one that asks. They are hidden from /proc."""
        probe = "n=0; for ((p = 2; p < $$; p++)); do kill -0 $p 2> /dev/null && ((n++)); done; echo $n"
        return int(self.sh(probe))
