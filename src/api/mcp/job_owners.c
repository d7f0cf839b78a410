#include "api/mcp/job_owners.h"

#include "api/mcp/session_table.h"
#include "sandbox/processes/background.h"
#include "sandbox/services/services.h"

/*
 * Returns an object with a phrase for each running job and service, by id. A service goes by its own id,
 * since each restart gives it a new job.
 */
static json_t *describe_running(const struct sandbox_use *use)
{
	json_t *running = json_object();
	g_autoptr(GPtrArray) jobs = background_list(use);
	for (unsigned i = 0; i < jobs->len; i++) {
		const char *id = background_id(jobs->pdata[i]);
		if (!background_result(jobs->pdata[i]))
			json_object_set_new(running, id, json_sprintf("job %s", id));
	}
	g_autoptr(json_t) services = services_list(use);
	size_t index;
	json_t *service;
	json_array_foreach(services, index, service)
		if (!g_str_equal(field_text(service, "state"), "failed"))
			json_object_set_new(running, field_text(service, "id"),
					    json_sprintf("server on port %lld (job %s)",
							 field_number(service, "port"),
							 field_text(service, "process")));
	return running;
}

/* The session's ids are read first, so that a job which another call claims meanwhile is not forgotten. */
static void forget_ended(const struct tool_call *call)
{
	const char *sandbox = sandbox_id(call->use.sandbox);
	g_autoptr(GPtrArray) ids = g_ptr_array_new_with_free_func(g_free);
	mcp_session_list_jobs(call->session, sandbox, ids);
	g_autoptr(json_t) running = describe_running(&call->use);
	for (unsigned i = 0; i < ids->len; i++)
		if (!json_object_get(running, ids->pdata[i]))
			mcp_session_remove_job(call->session, sandbox, ids->pdata[i]);
}

void job_owners_claim(const struct tool_call *call, const char *id)
{
	if (!call->server->sessions)
		return;
	forget_ended(call);
	mcp_session_add_job(call->session, sandbox_id(call->use.sandbox), id);
}

int job_owners_refuse_others(const struct tool_call *call, struct error *error)
{
	if (!call->server->sessions)
		return 0;
	g_autoptr(GPtrArray) ids = mcp_session_table_jobs_of_others(call->server->sessions, call->session,
								    sandbox_id(call->use.sandbox));
	g_autoptr(json_t) running = describe_running(&call->use);
	for (unsigned i = 0; i < ids->len; i++)
		if (json_object_get(running, ids->pdata[i]))
			return fail(error, ERROR_CONFLICT,
				    "another client's %s is running in this sandbox, and would be killed. "
				    "Undo your changes one by one, or ask the user whether it may be stopped",
				    field_text(running, ids->pdata[i]));
	return 0;
}
