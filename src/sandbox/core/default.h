/* For callers that name no sandbox: each tenant has a default sandbox, which is known by its name. */
#pragma once

#include "sandbox/core/registry.h"

#define DEFAULT_SANDBOX_NAME "default"

/*
 * The sandbox with this id or name, started if it was stopped. NULL, "" and DEFAULT_SANDBOX_NAME stand for
 * the default one, which is made if there is none.
 */
struct sandbox *registry_find_or_default(struct registry *registry, uint64_t tenant, const char *id_or_name,
					 struct error *error);
