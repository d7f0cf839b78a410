/* The kinds of resource, and whether this server has a given one. */
#include "cluster/internal.h"
#include "images/images.h"
#include "sandbox/core/volumes.h"
#include "sandbox/snapshots/snapshots.h"

static bool has_sandbox(const struct api *api, uint64_t tenant, const char *name)
{
	struct error ignored;
	cleanup_sandbox struct sandbox *sandbox =
		registry_find(api->registry, tenant, name, &ignored)
			?: registry_find_named(api->registry, tenant, name, &ignored);
	return sandbox != NULL;
}

static bool has_idempotency_key(const struct api *api, uint64_t tenant, const char *key)
{
	const struct sandbox_query query = { .tenant = tenant, .idempotency_key = key };
	g_autoptr(GPtrArray) found = registry_list(api->registry, &query, NULL);
	return found->len > 0;
}

static bool has_snapshot(const struct api *api, uint64_t tenant, const char *name)
{
	g_autoptr(json_t) snapshot = snapshot_describe(api->registry, tenant, name, &(struct error){ 0 });
	return snapshot != NULL;
}

static bool has_volume(const struct api *api, uint64_t tenant, const char *name)
{
	g_autoptr(json_t) volume = volume_describe(api->registry, tenant, name, &(struct error){ 0 });
	return volume != NULL;
}

static bool has_any_volume(const struct api *api, uint64_t tenant, const char *name G_GNUC_UNUSED)
{
	g_autoptr(json_t) volumes = volumes_list(api->registry, tenant, &(struct error){ 0 });
	return json_array_size(volumes) > 0;
}

static bool has_image(const struct api *api, uint64_t tenant G_GNUC_UNUSED, const char *name)
{
	g_autoptr(json_t) image = images_describe(api->engine->images_home, name, &(struct error){ 0 });
	return image != NULL;
}

static bool has_snapshot_or_image(const struct api *api, uint64_t tenant, const char *name)
{
	return has_snapshot(api, tenant, name) || has_image(api, tenant, name);
}

static const struct {
	const char *noun; /* also its name between servers */
	bool (*is_here)(const struct api *api, uint64_t tenant, const char *name);
} kinds[RESOURCE_KIND_COUNT] = {
	[RESOURCE_SANDBOX] = { "sandbox", has_sandbox },
	[RESOURCE_IDEMPOTENCY_KEY] = { "idempotency key", has_idempotency_key },
	[RESOURCE_SNAPSHOT] = { "snapshot", has_snapshot },
	[RESOURCE_VOLUME] = { "volume", has_volume },
	[RESOURCE_ANY_VOLUME] = { "volumes", has_any_volume },
	[RESOURCE_IMAGE] = { "image", has_image },
	[RESOURCE_SNAPSHOT_OR_IMAGE] = { "snapshot or image", has_snapshot_or_image },
};

const char *resource_noun(enum resource_kind kind)
{
	return kinds[kind].noun;
}

bool resources_any_here(struct cluster *cluster, uint64_t tenant, const struct resource *resources,
			size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (resources[i].name &&
		    kinds[resources[i].kind].is_here(cluster->api, tenant, resources[i].name))
			return true;
	return false;
}
