#include "api/mcp/call.h"

int call_renew_use(struct tool_call *call, struct error *error)
{
	cleanup_sandbox struct sandbox *sandbox = sandbox_ref(call->use.sandbox);
	sandbox_use_end(&call->use);
	return sandbox_use_begin(&call->use, sandbox, error);
}

int call_read_request(const struct tool_call *call, struct run_request *request, struct error *error)
{
	request->door = DOOR_MCP;
	g_autoptr(json_t) fields = json_object();
	for (const struct field *field = run_request_fields; field->name; field++)
		json_object_set(fields, field->name, json_object_get(call->arguments, field->name));
	if (fields_read(fields, &(struct field_set){ run_request_fields, request }, 1, error) < 0)
		return -1;
	return run_request_check(request, error);
}
