#include "backend/kinds.h"

#include "backend/podman.h"

static struct backend *open_native(const struct backend_params *params, struct error *error)
{
	return native_open(params->launcher, error);
}

static struct backend *open_podman(const struct backend_params *params, struct error *error)
{
	return podman_open(params->launcher, params->settings->podman_runtime, error);
}

static struct backend *open_e2b(const struct backend_params *params, struct error *error)
{
	return remote_backend_open(REMOTE_E2B, params, error);
}

static struct backend *open_daytona(const struct backend_params *params, struct error *error)
{
	return remote_backend_open(REMOTE_DAYTONA, params, error);
}

const struct backend_kind native_kind = { "native", open_native };
static const struct backend_kind podman_kind = { "podman", open_podman };
static const struct backend_kind e2b_kind = { "e2b", open_e2b, .is_remote = true };
static const struct backend_kind daytona_kind = { "daytona", open_daytona, .is_remote = true };

static const struct backend_kind *const known_kinds[] = { &native_kind, &podman_kind, &e2b_kind,
							  &daytona_kind };
G_STATIC_ASSERT(G_N_ELEMENTS(known_kinds) <= MAX_BACKENDS);

static const struct backend_kind *kind_named(const char *name, struct error *error)
{
	g_autoptr(GString) names = g_string_new(NULL);
	for (size_t i = 0; i < G_N_ELEMENTS(known_kinds); i++) {
		if (g_ascii_strcasecmp(name, known_kinds[i]->name) == 0)
			return known_kinds[i];
		g_string_append_printf(names, "%s%s", i ? ", " : "", known_kinds[i]->name);
	}
	error_set(error, ERROR_INVALID, "no back end is called \"%.40s\"; choose from %s", name, names->str);
	return NULL;
}

int backend_kinds_parse(char *const *names, const struct backend_kind **kinds, struct error *error)
{
	if (!names[0])
		return fail(error, ERROR_INVALID, "name at least one back end");
	for (unsigned count = 0; names[count]; count++) {
		const struct backend_kind *kind = kind_named(names[count], error);
		if (!kind)
			return -1;
		for (unsigned i = 0; i < count; i++)
			if (kinds[i] == kind)
				return fail(error, ERROR_INVALID, "%s is listed twice", kind->name);
		kinds[count] = kind;
	}
	return 0;
}
