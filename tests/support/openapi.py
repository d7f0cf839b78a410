"""A client that validates each request and reply against the server's own OpenAPI file."""

import json

import jsonschema

METHODS = ("get", "put", "post", "patch", "delete")


class CheckedClient:
    def __init__(self, server):
        self.server = server
        self.document = server.call("GET", "/v1/openapi.json")
        self.operations = {
            item[method]["operationId"]: (method.upper(), path, item[method])
            for path, item in self.document["paths"].items()
            for method in METHODS
            if method in item
        }
        self.succeeded = set()

    def resolve(self, node):
        if "$ref" not in node:
            return node
        _, _, section, name = node["$ref"].split("/")
        return self.document["components"][section][name]

    def closed(self, schema):
        """`schema` with its references resolved, and forbidding every property that it does not list."""
        if isinstance(schema, list):
            return [self.closed(each) for each in schema]
        if not isinstance(schema, dict):
            return schema
        schema = {key: self.closed(value) for key, value in self.resolve(schema).items()}
        if parts := schema.get("allOf"):
            return {
                "type": "object",
                "properties": {name: each for part in parts for name, each in part["properties"].items()},
                "required": [name for part in parts for name in part.get("required", [])],
                "additionalProperties": False,
            }
        return schema | ({"additionalProperties": False} if "properties" in schema else {})

    def validate(self, value, schema):
        jsonschema.validate(value, self.closed(schema), jsonschema.Draft202012Validator)

    def check_query(self, operation, query):
        parameters = map(self.resolve, operation.get("parameters", []))
        known = {each["name"]: each for each in parameters if each["in"] == "query"}
        assert {name for name, each in known.items() if each.get("required")} <= set(query) <= set(known)

    def call(self, name, /, ids=(), body=None, headers=None, status=None, **query):
        """`ids` fill the path in order. Returns the JSON, if any. An event stream is not read."""
        method, template, operation = self.operations[name]
        self.check_query(operation, query)
        if isinstance(body, dict):
            self.validate(body, operation["requestBody"]["content"]["application/json"]["schema"])
        values = iter(ids)
        path = "/".join(str(next(values)) if "{" in part else part for part in template.split("/"))

        connection = self.server.send(method, path, body, headers, **query)
        try:
            with connection.getresponse() as reply:
                assert reply.status == status if status else reply.status < 300, (name, reply.read())
                if reply.status < 300:
                    self.succeeded.add(name)
                return self.check_reply(operation, reply)
        finally:
            connection.close()

    def check_reply(self, operation, reply):
        described = operation["responses"][str(reply.status) if reply.status < 300 else "default"]
        content = self.resolve(described).get("content")
        if not content:
            assert reply.read() == b""
            return None
        kind = reply.headers.get_content_type()
        assert kind in content
        if kind != "application/json":
            return None
        value = json.load(reply)
        self.validate(value, content[kind]["schema"])
        return value
