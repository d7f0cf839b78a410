/*
 * Which HTTP session started each job and service. Sessions with the same key share a sandbox, and a rollback
 * ends every process in it. On stdio each client has processes of its own, so these do nothing there.
 */
#pragma once

#include "api/mcp/call.h"

/* Records that the call's session started the job or service with this @id. */
void job_owners_claim(const struct tool_call *call, const char *id);

/*
 * Fails with ERROR_CONFLICT if a job or service of another open session is running in the call's sandbox. The
 * error names the job or service.
 */
int job_owners_refuse_others(const struct tool_call *call, struct error *error);
