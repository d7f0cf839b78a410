#include "api/mcp/mcp.h"

#include "sandbox/core/default.h"
#include "server/serving.h"

int mcp_use_sandbox(const struct mcp_server *server, uint64_t tenant, const char *name,
		    struct sandbox_use *use, struct error *error)
{
	if (!server->registry) {
		*error = server->failure;
		return fail_context(error, "no sandbox can be started (`sandlot doctor` says more)");
	}
	cleanup_sandbox struct sandbox *sandbox =
		registry_find_or_default(server->registry, tenant, name, error);
	return sandbox ? sandbox_use_begin(use, sandbox, error) : -1;
}

uint32_t mcp_slot_base(const struct mcp_server *server)
{
	return server->serving ? serving_slot_base(server->serving) : server->slot_base;
}
