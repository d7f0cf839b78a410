#include "engine/model/volume_mounts.h"

#include <string.h>

#include "backend/backend.h"
#include "base/cleanup.h"
#include "base/io.h"

struct mount_params {
	char *volume;
	char *path;
	char *subpath;
	bool read_only;
};

static void mount_params_clear(struct mount_params *params)
{
	g_free(params->volume);
	g_free(params->path);
	g_free(params->subpath);
}

static bool is_within(const char *path, const char *folder)
{
	size_t length = strlen(folder);
	return strncmp(path, folder, length) == 0 && (path[length] == '/' || !path[length]);
}

/* Returns @path as an absolute path, without "." or empty components. */
static char *normalize_path(const char *member, const char *path, struct error *error)
{
	if (path_climbs(path) || strlen(path) >= VOLUME_PATH_SIZE) {
		error_set(error, ERROR_INVALID, "`%s` must be under %d bytes long, and free of \"..\"",
			  member, VOLUME_PATH_SIZE);
		return NULL;
	}
	return g_canonicalize_filename(path + strspn(path, "/"), "/");
}

static int check_mount_path(const char *path, const json_t *earlier, struct error *error)
{
	static const char *const system_folders[] = { "/bin",    "/dev",  "/etc", "/lib",  "/lib32", "/lib64",
						      "/libx32", "/proc", "/run", "/sbin", "/sys",   "/usr" };
	static const char *const writable_folders[] = { SANDBOX_WORKSPACE, SANDBOX_HOME, "/tmp", "/var/tmp" };
	bool hides_folder = !path[1];
	for (size_t i = 0; i < LENGTH(system_folders); i++)
		hides_folder |= is_within(path, system_folders[i]);
	for (size_t i = 0; i < LENGTH(writable_folders); i++)
		hides_folder |= is_within(writable_folders[i], path);
	if (hides_folder)
		return fail(
			error, ERROR_INVALID,
			"a volume at %s would hide what the sandbox needs; try /data or " SANDBOX_WORKSPACE
			"/data",
			path);

	for (size_t i = 0; i < json_array_size(earlier); i++) {
		const char *other = json_string_value(json_object_get(json_array_get(earlier, i), "path"));
		if (is_within(path, other) || is_within(other, path))
			return fail(error, ERROR_INVALID, "the paths %s and %s overlap", other, path);
	}
	return 0;
}

static int add_mount(json_t *mounts, json_t *given, struct error *error)
{
	static const struct field fields[] = {
		{ "volume", read_string, offsetof(struct mount_params, volume) },
		{ "path", read_string, offsetof(struct mount_params, path) },
		{ "subpath", read_string, offsetof(struct mount_params, subpath) },
		{ "read_only", read_boolean, offsetof(struct mount_params, read_only) },
		{ NULL },
	};
	cleanup_with(mount_params_clear) struct mount_params params = { 0 };
	if (json_is_object(given) && fields_read(given, &(struct field_set){ fields, &params }, 1, error) < 0)
		return -1;
	if (!params.volume || !params.path || params.path[0] != '/')
		return fail(error, ERROR_INVALID,
			    "each must be an object with a `volume` and an absolute `path`");

	g_autofree char *path = normalize_path("path", params.path, error);
	g_autofree char *subpath = path ? normalize_path("subpath", params.subpath ?: "", error) : NULL;
	if (!subpath || check_mount_path(path, mounts, error) < 0)
		return -1;
	return json_array_append_new(mounts, json_pack("{ss ss ss? sb}", "volume", params.volume, "path",
						       path, "subpath", subpath[1] ? subpath + 1 : NULL,
						       "read_only", params.read_only));
}

int read_volume_mounts(const struct field *field, json_t *value, void *target, struct error *error)
{
	if (!json_is_array(value) || json_array_size(value) > MAX_VOLUME_MOUNTS)
		return fail(error, ERROR_INVALID, "`%s` must be an array of at most %d mounts", field->name,
			    MAX_VOLUME_MOUNTS);
	g_autoptr(json_t) mounts = json_array();
	for (size_t i = 0; i < json_array_size(value); i++)
		if (add_mount(mounts, json_array_get(value, i), error) < 0)
			return fail_context(error, "`%s`", field->name);
	return read_json(field, mounts, target, error);
}
