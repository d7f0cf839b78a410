def test_create_run_delete(any_user_server):
    server = any_user_server
    assert server.run(code="print(1)")["stdout"] == "1\n"
    sandbox = server.create()
    server.sh(sandbox, "echo kept >note")
    server.restart()
    assert server.sh(sandbox, "cat note") == "kept\n"
    assert [name for name, _ in server.stream(sandbox, command="echo hi")] == ["start", "stdout", "result"]
    assert server.request("DELETE", f"/v1/sandboxes/{sandbox}").status == 204
    assert server.request("GET", f"/v1/sandboxes/{sandbox}").status == 404
