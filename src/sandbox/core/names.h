/* The names and idempotency keys in use, for a cluster's other servers to remember. Any thread may call. */
#pragma once

#include "sandbox/core/registry.h"

/* @name or @idempotency_key may be NULL. It is called with the registry's lock held. */
typedef void name_visitor(void *user, uint64_t tenant, const char *name, const char *idempotency_key);

void names_foreach(struct registry *registry, name_visitor *visitor, void *user);

/* A number that changes whenever the names and keys do. */
int64_t names_fingerprint(struct registry *registry);
