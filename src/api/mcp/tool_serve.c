/* The tools for services and URLs: `serve`, `stop_serve` and `fetch_url`. */
#include "api/mcp/job_owners.h"
#include "api/mcp/tools.h"
#include "sandbox/services/services.h"
#include "server/fetch.h"
#include "server/serving.h"

enum {
	FETCH_BYTES = 51200,
	FETCH_TIMEOUT_MS = 30000,
	PROBE_TIMEOUT_MS = 3000,
	PREVIEW_BYTES = 120,
	FIRST_UNPRIVILEGED_PORT = 1024
};

/* Leaves *@port alone if the call gave none. */
static int read_port(const struct tool_call *call, uint32_t *port, struct error *error)
{
	double given = call_number(call, "port", -1);
	if ((given >= SLOT_PORTS && given < FIRST_UNPRIVILEGED_PORT) || given > UINT16_MAX)
		return fail(error, ERROR_INVALID,
			    "`port` must be an index from 0 to %d, or a port from %d to %d", SLOT_PORTS - 1,
			    SLOT_FIRST_PORT, SLOT_FIRST_PORT + SLOT_PORTS - 1);
	if (given >= 0)
		*port = (uint32_t)given + (given < SLOT_PORTS ? SLOT_FIRST_PORT : 0);
	return 0;
}

static void verify_service(struct tool_call *call, long long port)
{
	struct error error;
	g_autofree char *url = g_strdup_printf("http://localhost:%lld/", port);
	struct fetch fetch = { url, PREVIEW_BYTES, PROBE_TIMEOUT_MS, call->cancel_fd, DOOR_MCP };
	g_autoptr(json_t) page = sandbox_use_fetch(&call->use, &fetch, &error);
	if (!page) {
		answer_line(&call->answer, "Verification: UNVERIFIED (%s)", error.message);
		return;
	}
	g_autofree char *preview = g_strdelimit(g_strdup(field_text(page, "text")), "\r\n", ' ');
	long long status = field_number(page, "status");
	answer_line(&call->answer, "Verification: %s status=%lld preview=%s",
		    status < 400 ? "VERIFIED" : "UNVERIFIED", status, g_strstrip(preview));
}

static void show_address(struct tool_call *call, json_t *service)
{
	struct answer *answer = &call->answer;
	if (field_number(service, "host_port")) {
		answer_line(answer, "Host URL: http://localhost:%lld", field_number(service, "host_port"));
		answer_line(answer, "Slot ID: %lld", field_number(service, "slot"));
	} else if (call->origin) {
		g_autofree char *url =
			preview_path_url(call->server->serving, call->origin, sandbox_id(call->use.sandbox),
					 (uint32_t)field_number(service, "port"), 0);
		json_object_set_new(service, "url", text_or_null(url));
		answer_line(answer, "Host URL: %s", url);
	} else {
		answer_line(answer, "This port is not published on the host.");
	}
}

int tool_serve(struct tool_call *call, struct error *error)
{
	cleanup_request struct run_request request = RUN_REQUEST_INIT;
	struct service_options options = { .slot_base = mcp_slot_base(call->server),
					   .cancel_fd = call->cancel_fd };
	if (call_read_request(call, &request, error) < 0 || read_port(call, &options.port, error) < 0)
		return -1;
	options.start_timeout_ms = MAX(request.timeout_ms, 0);
	request.timeout_ms = TIMEOUT_DEFAULT;
	json_t *service = service_start(&call->use, &request, &options, error);
	if (!service)
		return -1;
	job_owners_claim(call, field_text(service, "id"));

	struct answer *answer = &call->answer;
	answer->structured = service;
	show_address(call, service);
	answer_line(answer, "Container port: %lld", field_number(service, "port"));
	answer_line(answer, "Job ID: %s", field_text(service, "process"));
	verify_service(call, field_number(service, "port"));
	return 0;
}

static bool service_matches(const struct tool_call *call, uint32_t port, const json_t *service)
{
	json_t *slot = json_object_get(service, "slot");
	double wanted = call_number(call, "slot_id", -1);
	return (!port || port == field_number(service, "port") ||
		port == field_number(service, "host_port")) &&
	       (wanted < 0 || (json_is_integer(slot) && json_number_value(slot) == wanted));
}

int tool_stop_serve(struct tool_call *call, struct error *error)
{
	uint32_t port = 0;
	if (read_port(call, &port, error) < 0)
		return -1;
	g_autoptr(json_t) services = services_list(&call->use);
	size_t index;
	json_t *service;
	json_array_foreach(services, index, service) {
		if (!service_matches(call, port, service))
			continue;
		if (service_stop(&call->use, field_text(service, "id"), error) < 0)
			return -1;
		answer_line(&call->answer, "Stopped the server on port %lld", field_number(service, "port"));
		if (field_number(service, "host_port"))
			g_string_append_printf(call->answer.text, " in slot %lld",
					       field_number(service, "slot"));
	}
	if (call->answer.text->len > 0)
		return 0;
	return fail(error, ERROR_NOT_FOUND, "this sandbox has no server %s",
		    json_array_size(services) ? "in that slot or on that port; give neither to stop them all"
					      : "running");
}

int tool_fetch_url(struct tool_call *call, struct error *error)
{
	struct fetch fetch = { call_string(call, "url"), FETCH_BYTES, FETCH_TIMEOUT_MS, call->cancel_fd,
			       DOOR_MCP };
	json_t *page = sandbox_use_fetch(&call->use, &fetch, error);
	if (!page)
		return -1;
	json_t *text = json_object_get(page, "text");
	struct answer *answer = &call->answer;
	answer->structured = page;
	if (!json_is_string(text))
		return fail(error, ERROR_INVALID,
			    "that is %.100s, not text; download it with a command instead",
			    field_text(page, "content_type"));
	if (field_number(page, "status") != 200 || json_string_length(text) == 0)
		answer_line(answer, "HTTP %lld\n", field_number(page, "status"));
	g_string_append_len(answer->text, json_string_value(text), (gssize)json_string_length(text));
	if (json_is_true(json_object_get(page, "truncated")))
		answer_line(answer, "[cut at %d bytes]", FETCH_BYTES);
	return 0;
}
