/*
 * Creating, connecting to, pausing and killing a sandbox. E2B's `timeout` is our `lifetime`, and its pause
 * without memory is our stop.
 */
#include "api/e2b/e2b.h"
#include "api/e2b/routes.h"
#include "base/cleanup.h"

int e2b_create(struct http_call *call, struct error *error)
{
	struct registry *registry = api_of(call)->registry;
	cleanup_spec struct sandbox_spec spec = registry_default_spec(registry);
	g_autoptr(json_t) body = http_body_json(call, E2B_BODY_BYTES, error);
	if (!body || e2b_read_new_sandbox(body, registry, api_tenant(call), &spec, error) < 0)
		return -1;
	struct sandbox_params params = { api_tenant(call), &spec,
					 .idempotency_key = http_header(call, "Idempotency-Key") };
	cleanup_sandbox struct sandbox *sandbox = registry_create(registry, &params, NULL, error);
	if (!sandbox && spec.image && error->kind == ERROR_NOT_FOUND)
		return fail_context(error, "the template is neither a snapshot nor an image");
	if (!sandbox)
		return -1;
	return http_reply_json(call, 201, e2b_describe_in_full(call, sandbox), error);
}

int e2b_get(struct http_call *call, struct error *error)
{
	cleanup_sandbox struct sandbox *sandbox = e2b_named_sandbox(call, error);
	return sandbox ? http_reply_json(call, 200, e2b_describe_in_full(call, sandbox), error) : -1;
}

int e2b_kill(struct http_call *call, struct error *error)
{
	cleanup_sandbox struct sandbox *sandbox = e2b_named_sandbox(call, error);
	return sandbox ? sandbox_delete(sandbox, error) : -1;
}

static int set_lifetime(struct sandbox *sandbox, int64_t lifetime_ms, struct error *error)
{
	g_autoptr(json_t) changes = json_pack("{sf}", "lifetime", (double)lifetime_ms / 1000);
	return sandbox_update(sandbox, changes, error);
}

/* The spec's allocated members are freed, but its plain values can still be read. */
static struct sandbox_status status_without_spec(struct sandbox *sandbox)
{
	struct sandbox_status status = sandbox_status(sandbox);
	sandbox_spec_clear(&status.spec);
	return status;
}

int e2b_set_timeout(struct http_call *call, struct error *error)
{
	static const struct field fields[] = { { "timeout", e2b_read_timeout }, { NULL } };
	int64_t timeout_ms = 0;
	cleanup_sandbox struct sandbox *sandbox = e2b_named_sandbox(call, error);
	if (!sandbox || e2b_read_body(call, fields, &timeout_ms, error) < 0)
		return -1;
	if (!timeout_ms)
		return fail(error, ERROR_INVALID, "`timeout` is required");
	if (status_without_spec(sandbox).state != SANDBOX_RUNNING)
		return fail(error, ERROR_NOT_FOUND, "sandbox %s is paused; connect to it first",
			    sandbox_id(sandbox));
	return set_lifetime(sandbox, timeout_ms, error);
}

struct connect_params {
	int64_t timeout_ms;
	bool keep_memory;
};

static int resume(struct sandbox *sandbox, const json_t *body, bool keep_memory, struct error *error)
{
	g_autoptr(json_t) limits = json_pack("{sO* sO*}", "cpus", json_object_get(body, "cpuCount"),
					     "memory_mb", json_object_get(body, "memoryMB"));
	if ((!keep_memory && sandbox_stop(sandbox, error) < 0) ||
	    (json_object_size(limits) && sandbox_update(sandbox, limits, error) < 0))
		return -1;
	return sandbox_start(sandbox, error);
}

/* Resumes a paused sandbox. A running one's lifetime may be extended, but is never shortened. */
int e2b_connect(struct http_call *call, struct error *error)
{
	static const struct field fields[] = {
		{ "timeout", e2b_read_timeout, offsetof(struct connect_params, timeout_ms) },
		{ "memory", read_boolean, offsetof(struct connect_params, keep_memory) },
		{ NULL },
	};
	struct connect_params params = { E2B_DEFAULT_TIMEOUT_MS, true };
	cleanup_sandbox struct sandbox *sandbox = e2b_named_sandbox(call, error);
	g_autoptr(json_t) body = sandbox ? http_body_json(call, E2B_BODY_BYTES, error) : NULL;
	if (!body || e2b_read(body, fields, &params, error) < 0)
		return -1;
	struct sandbox_status before = status_without_spec(sandbox);
	bool resumes = before.state != SANDBOX_RUNNING;
	bool lengthens =
		before.expires_us && before.expires_us < g_get_real_time() + params.timeout_ms * 1000;
	if (resume(sandbox, body, params.keep_memory || !resumes, error) < 0 ||
	    ((resumes || lengthens) && set_lifetime(sandbox, params.timeout_ms, error) < 0))
		return -1;
	return http_reply_json(call, resumes ? 201 : 200, e2b_describe_in_full(call, sandbox), error);
}

int e2b_pause(struct http_call *call, struct error *error)
{
	static const struct field fields[] = { { "memory", read_boolean }, { NULL } };
	bool keep_memory = true;
	cleanup_sandbox struct sandbox *sandbox = e2b_named_sandbox(call, error);
	if (!sandbox || e2b_read_body(call, fields, &keep_memory, error) < 0)
		return -1;
	struct sandbox_status status = status_without_spec(sandbox);
	if (status.state != SANDBOX_RUNNING)
		return fail(error, ERROR_CONFLICT, "sandbox %s is already paused", sandbox_id(sandbox));
	if ((keep_memory ? sandbox_pause : sandbox_stop)(sandbox, error) < 0)
		return -1;
	/* E2B keeps a paused sandbox until it is killed. */
	return status.spec.on_expiry == EXPIRY_DELETE ? set_lifetime(sandbox, 0, error) : 0;
}

int e2b_set_network(struct http_call *call, struct error *error)
{
	cleanup_sandbox struct sandbox *sandbox = e2b_named_sandbox(call, error);
	g_autoptr(json_t) body = sandbox ? http_body_json(call, E2B_BODY_BYTES, error) : NULL;
	g_autoptr(json_t) changes =
		body ? e2b_read_network_update(body, api_of(call)->registry, sandbox, error) : NULL;
	return changes ? sandbox_update(sandbox, changes, error) : -1;
}
