#include "engine/supply/backend_list.h"

#include "engine/supply/engine.h"
#include "engine/supply/pool.h"

static void open_all(struct engine *engine, const struct engine_config *config, bool remote)
{
	const struct backend_params params = { &engine->launcher, &config->backend_settings,
					       engine->mirror_backend };
	for (struct backend_entry *entry = engine->backends; entry < engine->backends + engine->backend_count;
	     entry++)
		if (entry->kind->is_remote == remote)
			entry->backend = entry->kind->open(&params, &entry->failure);
}

static struct backend *first_open(const struct engine *engine)
{
	for (unsigned i = 0; i < engine->backend_count; i++)
		if (engine->backends[i].backend)
			return engine->backends[i].backend;
	return NULL;
}

int backend_list_open(struct engine *engine, const struct engine_config *config, struct error *error)
{
	static const struct backend_kind *const default_kinds[] = { &native_kind, NULL };
	bool has_remote = false;
	for (const struct backend_kind *const *kind = config->backends[0] ? config->backends : default_kinds;
	     *kind; kind++) {
		engine->backends[engine->backend_count++].kind = *kind;
		has_remote |= (*kind)->is_remote;
	}
	bool only_native = engine->backend_count == 1 && engine->backends[0].kind == &native_kind;
	engine->launcher.omits_drivers = only_native && config->commands_only;
	engine->launcher.omits_system = only_native && config->images_only;
	open_all(engine, config, false);
	engine->backend = first_open(engine);

	/*
	 * The local box that mirrors a remote one runs no caller's code, so it is always native, the cheapest
	 * kind, whether or not that is listed.
	 */
	for (unsigned i = 0; i < engine->backend_count; i++)
		if (engine->backends[i].kind == &native_kind)
			engine->mirror_backend = engine->backends[i].backend;
	if (has_remote && !engine->mirror_backend) {
		engine->unlisted_mirror = engine->mirror_backend = native_open(&engine->launcher, error);
		if (!engine->unlisted_mirror)
			return fail_context(error, "a remote's files are copied into a native sandbox");
		engine->backend = engine->backend ?: engine->unlisted_mirror;
	}
	open_all(engine, config, true);
	if (first_open(engine))
		return 0;
	*error = engine->backends[0].failure;
	return -1;
}

void backend_list_start(struct engine *engine, const struct engine_config *config)
{
	for (struct backend_entry *entry = engine->backends; entry < engine->backends + engine->backend_count;
	     entry++) {
		if (!entry->backend)
			continue;
		/* Only the local back end that is asked first keeps boxes ready. */
		entry->pool = pool_new(entry->backend, &config->limits,
				       entry->backend == engine->backend ? config->pool_size : 0);
		entry->breaker = breaker_new(entry->backend, &config->limits, config->on_breaker);
	}
}

void backend_list_cancel_creates(struct engine *engine)
{
	for (struct backend_entry *entry = engine->backends; entry < engine->backends + engine->backend_count;
	     entry++)
		if (entry->backend && entry->backend->ops->cancel_creates)
			entry->backend->ops->cancel_creates(entry->backend);
}

void backend_list_stop(struct engine *engine)
{
	backend_list_cancel_creates(engine);
	for (struct backend_entry *entry = engine->backends; entry < engine->backends + engine->backend_count;
	     entry++) {
		g_clear_pointer(&entry->breaker, breaker_free);
		g_clear_pointer(&entry->pool, pool_free);
	}
}

void backend_list_close(struct engine *engine, bool wait)
{
	/* Last first: a launcher may have inherited descriptors of those opened before it. */
	if (engine->unlisted_mirror)
		engine->unlisted_mirror->ops->close(engine->unlisted_mirror, wait);
	for (unsigned i = engine->backend_count; i-- > 0;)
		if (engine->backends[i].backend)
			engine->backends[i].backend->ops->close(engine->backends[i].backend, wait);
}
