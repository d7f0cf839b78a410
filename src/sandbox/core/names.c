#include "sandbox/core/names.h"

#include "sandbox/core/state.h"

void names_foreach(struct registry *registry, name_visitor *visitor, void *user)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&registry->lock);
	for (GTreeNode *node = g_tree_node_first(registry->by_age); node; node = g_tree_node_next(node)) {
		const struct sandbox *sandbox = g_tree_node_value(node);
		if (sandbox->name || sandbox->idempotency_key)
			visitor(user, sandbox->tenant, sandbox->name, sandbox->idempotency_key);
	}
}

/* A sandbox's name and key never change, and no two sandboxes have the same time of creation. */
int64_t names_fingerprint(struct registry *registry)
{
	uint64_t sum = 0;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&registry->lock);
	for (GTreeNode *node = g_tree_node_first(registry->by_age); node; node = g_tree_node_next(node)) {
		const struct sandbox *sandbox = g_tree_node_value(node);
		if (sandbox->name || sandbox->idempotency_key)
			sum += (uint64_t)sandbox->created_us;
	}
	return (int64_t)(sum & INT64_MAX);
}
