/*
 * Reference-counted specs. Every sandbox's spec stays in memory, even while it is stopped, so there is a
 * limit on the size of all of them together.
 */
#pragma once

#include "engine/model/spec.h"

/* Call before any registry is opened. Stored sandboxes are loaded even if they exceed the limit. */
void specs_set_limit(size_t bytes);

/* Returns a counted copy, which never changes, for spec_release. */
const struct sandbox_spec *spec_share(const struct sandbox_spec *spec);
void spec_release(const struct sandbox_spec *shared);

/* Whether there is memory for @spec in place of @before, which is NULL for a new sandbox. */
int spec_check_memory(const struct sandbox_spec *spec, const struct sandbox_spec *before,
		      struct error *error);
