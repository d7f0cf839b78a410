"""Runs code in one long-lived sandbox through the REST API: directly, in a context or in a shell."""

import uuid


class Box:
    """Creates a sandbox with `fields`. Request paths are relative to /v1/sandboxes/ID."""

    def __init__(self, client, **fields):
        self.client = client
        self.id = client.create(**fields)
        self.path = f"/v1/sandboxes/{self.id}"

    def request(self, method, path, /, body=None, **query):
        return self.client.request(method, self.path + path, body, **query)

    def call(self, method, path, /, body=None, **query):
        return self.client.call(method, self.path + path, body, **query)

    def run(self, **fields):
        return self.client.run(self.id, **fields)

    def new_context(self, language=None, **fields):
        return Context(self, self.call("POST", "/contexts", {"language": language, **fields})["id"])

    def new_shell(self):
        """A function that runs commands in one persistent shell."""
        name = uuid.uuid4().hex
        return lambda command, **fields: self.run(shell=name, command=command, **fields)


class Context:
    """An interpreter context of a sandbox. Calling it runs a cell and returns the result."""

    def __init__(self, box, name="default"):
        self.box = box
        self.id = name
        self.path = f"/contexts/{name}"

    def __call__(self, code, **fields):
        return self.box.run(context=self.id, code=code, **fields)

    def ok(self, code, **fields):
        """The result of a cell that has to succeed and keep the context's variables."""
        result = self(code, **fields)
        assert (result["outcome"], result["state"]) == ("ok", "kept"), result
        return result

    def value(self, code, **fields):
        return self.ok(code, **fields)["value"]

    def send(self, code, **fields):
        """Starts a cell and returns its connection, to `getresponse()` or to `close()`."""
        return self.box.client.send(
            "POST", self.box.path + "/run", {"context": self.id, "code": code, **fields}
        )

    def stream(self, code, **fields):
        return self.box.client.stream(self.box.id, context=self.id, code=code, **fields)
