/*
 * Volumes: named folders that outlive sandboxes, and that any of one tenant's can mount by its spec's
 * @volumes. Wherever one is asked for, its id or its name will do, and another tenant's is ERROR_NOT_FOUND.
 * Any thread may call.
 */
#pragma once

#include "sandbox/core/registry.h"

/* Returns {id, name, created_at}. ERROR_CONFLICT if the name is taken. */
json_t *volume_create(struct registry *registry, uint64_t tenant, const char *name, struct error *error);

json_t *volume_describe(struct registry *registry, uint64_t tenant, const char *volume, struct error *error);

/* An array, oldest first. */
json_t *volumes_list(struct registry *registry, uint64_t tenant, struct error *error);

/* ERROR_CONFLICT while any sandbox, even a stopped one, mounts it. */
int volume_delete(struct registry *registry, uint64_t tenant, const char *volume, struct error *error);
