/* The fields of every sandbox stay in memory, even while it is stopped. So there is a limit on all of them
 * together. */
#pragma once

#include "engine/model/spec.h"

/* Stored sandboxes load regardless of it. Call before any is opened. */
void specs_set_limit(size_t bytes);

/* Returns a counted copy, which never changes, for spec_release. */
const struct sandbox_spec *spec_share(const struct sandbox_spec *spec);
void spec_release(const struct sandbox_spec *shared);

/* Whether there is memory for @spec in place of @before, which is NULL for a new sandbox. */
int spec_check_memory(const struct sandbox_spec *spec, const struct sandbox_spec *before,
		      struct error *error);
