#include "sandbox/core/default.h"

struct sandbox *registry_find_or_default(struct registry *registry, uint64_t tenant, const char *id_or_name,
					 struct error *error)
{
	if (!id_or_name || !id_or_name[0] || g_str_equal(id_or_name, DEFAULT_SANDBOX_NAME)) {
		cleanup_spec struct sandbox_spec spec = registry_default_spec(registry);
		struct sandbox_params params = { tenant, &spec, DEFAULT_SANDBOX_NAME, .reuse_named = true };
		return registry_create(registry, &params, NULL, error);
	}
	struct error unnamed;
	cleanup_sandbox struct sandbox *sandbox =
		registry_find(registry, tenant, id_or_name, error)
			?: registry_find_named(registry, tenant, id_or_name, &unnamed);
	return sandbox && sandbox_start(sandbox, error) == 0 ? g_steal_pointer(&sandbox) : NULL;
}
