/*
 * The pool: ready, never-used boxes with the engine's default limits, on the host root and on the OCI images
 * last used. A thread replaces each box that is taken.
 */
#pragma once

#include "backend/backend.h"

struct pool;

struct pool *pool_new(struct backend *backend, const struct limits *limits, unsigned size);
void pool_free(struct pool *pool);

/*
 * Returns a box, built on the spot if none that fits is ready. @worker is the warm Python that this caller
 * would use, or WARM_NONE. The boxes built next get a worker of that kind, for that @tenant.
 */
struct box *pool_take(struct pool *pool, const struct box_params *params, uint64_t tenant,
		      enum warm_flavour worker, struct error *error);
