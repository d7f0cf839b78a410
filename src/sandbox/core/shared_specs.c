#include "sandbox/core/shared_specs.h"

#include <stdatomic.h>
#include <string.h>

#include "util/json_text.h"

enum {
	/*
	 * The memory taken by a sandbox with default settings, including its name and its entries in the
	 * registry.
	 */
	SANDBOX_BYTES = 2048,
	STRING_OVERHEAD_BYTES = 32
};

static size_t limit_bytes = SIZE_MAX;
static atomic_size_t held_bytes;

void specs_set_limit(size_t bytes)
{
	limit_bytes = bytes;
}

static size_t footprint(const struct sandbox_spec *spec)
{
	size_t bytes = SANDBOX_BYTES + strlen(sandbox_spec_workdir(spec)) + json_footprint(spec->labels) +
		       json_footprint(spec->annotations) + json_footprint(spec->volumes);
	char **const lists[] = { spec->env, spec->allow };
	for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
		for (char **text = lists[i]; text && *text; text++)
			bytes += strlen(*text) + STRING_OVERHEAD_BYTES;
	return bytes;
}

int spec_check_memory(const struct sandbox_spec *spec, const struct sandbox_spec *before, struct error *error)
{
	size_t wanted_bytes = footprint(spec), freed_bytes = before ? footprint(before) : 0;
	if (wanted_bytes <= freed_bytes || held_bytes + (wanted_bytes - freed_bytes) <= limit_bytes)
		return 0;
	return fail(error, ERROR_NO_SPACE,
		    "sandboxes' variables, labels and other fields may take at most %zu MiB of the server's "
		    "memory together; delete some sandboxes, running or stopped",
		    limit_bytes >> 20);
}

const struct sandbox_spec *spec_share(const struct sandbox_spec *spec)
{
	struct sandbox_spec copy = sandbox_spec_copy(spec);
	held_bytes += footprint(&copy);
	return g_atomic_rc_box_dup(sizeof(copy), &copy);
}

static void clear_shared(void *spec)
{
	held_bytes -= footprint(spec);
	sandbox_spec_clear(spec);
}

void spec_release(const struct sandbox_spec *shared)
{
	g_atomic_rc_box_release_full((void *)shared, clear_shared);
}
