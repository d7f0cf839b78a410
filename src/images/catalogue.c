#include "images/catalogue.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/state_dir.h"

enum {
	ID_DIGITS = IMAGE_ID_SIZE - 1,
	SHORT_ID_DIGITS = 12,
	MAX_NAME_BYTES = 400,
};

static bool is_hex(const char *text, size_t least_digits)
{
	size_t digits = strspn(text, "0123456789abcdef");
	return !text[digits] && digits >= least_digits && digits <= ID_DIGITS;
}

static const char *strip_prefix(const char *prefix, const char *text)
{
	return g_str_has_prefix(text, prefix) ? text + strlen(prefix) : text;
}

char *image_name_parse(const char *given, struct error *error)
{
	const char *name =
		strip_prefix("localhost/", strip_prefix("library/", strip_prefix("docker.io/", given)));
	if (!g_ascii_isalnum(name[0]) || strlen(name) > MAX_NAME_BYTES || strstr(name, "//") ||
	    name[strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-/:@")] ||
	    !g_ascii_isalnum(name[strlen(name) - 1])) {
		error_set(error, ERROR_INVALID, "\"%.80s\" is no image name; expected NAME or NAME:TAG",
			  given);
		return NULL;
	}
	const char *last_step = strrchr(name, '/') ?: name;
	return g_strconcat(name, strchr(last_step, ':') ? "" : ":latest", NULL);
}

json_t *catalogue_read_names(const char *home, struct error *error)
{
	g_autofree char *path = g_build_filename(home, IMAGES_FOLDER, NAMES_FILE, NULL);
	if (access(path, F_OK) < 0 && errno == ENOENT)
		return json_object();
	json_error_t problem;
	json_t *names = json_load_file(path, 0, &problem);
	if (!names)
		error_set(error, ERROR_INTERNAL, "read %s: %s", path, problem.text);
	return names;
}

static GPtrArray *list_ids(const char *home, const char *prefix)
{
	GPtrArray *ids = g_ptr_array_new_with_free_func(g_free);
	g_autofree char *path = g_build_filename(home, IMAGES_FOLDER, NULL);
	cleanup_dir DIR *dir = opendir(path);
	for (struct dirent *entry = dir ? readdir(dir) : NULL; entry; entry = readdir(dir))
		if (is_hex(entry->d_name, ID_DIGITS) && g_str_has_prefix(entry->d_name, prefix))
			g_ptr_array_add(ids, g_strdup(entry->d_name));
	return ids;
}

static void fail_no_image(const char *name, struct error *error)
{
	error_set(
		error, ERROR_NOT_FOUND,
		"there is no image \"%.200s\" here; add it with `sandlot image pull`, or see `sandlot image ls`",
		name);
}

char *catalogue_resolve(const char *home, json_t *names, const char *name, char **matched,
			struct error *error)
{
	g_autofree char *key = image_name_parse(name, error);
	if (!key)
		return NULL;
	const char *id = json_string_value(json_object_get(names, key));
	if (id && is_hex(id, ID_DIGITS)) {
		if (matched)
			*matched = g_steal_pointer(&key);
		return g_strdup(id);
	}
	const char *digits = strip_prefix(ID_PREFIX, name);
	g_autoptr(GPtrArray) ids = is_hex(digits, SHORT_ID_DIGITS) ? list_ids(home, digits) : NULL;
	if (ids && ids->len == 1)
		return g_ptr_array_steal_index(ids, 0);
	fail_no_image(name, error);
	return NULL;
}

static json_t *read_description(const char *home, const char *id)
{
	g_autofree char *path = g_build_filename(home, IMAGES_FOLDER, id, DESCRIPTION_FILE, NULL);
	return json_load_file(path, 0, NULL);
}

static struct image *open_image(const char *home, const char *id, struct error *error)
{
	cleanup_image struct image *image = image_new();
	g_autofree char *folder = g_build_filename(home, IMAGES_FOLDER, id, NULL);
	image->lock_fd = open(folder, O_DIRECTORY | O_CLOEXEC);

	/* Read by path after the lock is taken, so that an image which has just been removed is not found. */
	bool is_locked = image->lock_fd >= 0 && flock(image->lock_fd, LOCK_SH) == 0;
	g_autoptr(json_t) description = is_locked ? read_description(home, id) : NULL;
	json_int_t edition, uid, gid;
	int many_ids, starts_warm;
	json_t *env, *python;
	if (json_unpack(description, "{sI sI sI sb sb so so}", "edition", &edition, "uid", &uid, "gid", &gid,
			"many_ids", &many_ids, "starts_warm", &starts_warm, "env", &env, "python",
			&python) < 0) {
		fail_no_image(id, error);
		return NULL;
	}

	image->key = (struct image_key){
		.edition = (uint64_t)edition, .uid = (uint32_t)uid, .gid = (uint32_t)gid, .many_ids = many_ids
	};
	g_strlcpy(image->key.id, id, sizeof(image->key.id));
	image->key.has_own_tmp = json_is_true(json_object_get(description, "has_own_tmp"));
	const json_t *groups = json_object_get(description, "groups");
	image->key.groups.count = MIN(json_array_size(groups), MAX_GROUPS);
	for (uint32_t i = 0; i < image->key.groups.count; i++)
		image->key.groups.ids[i] = (uint32_t)json_integer_value(json_array_get(groups, i));
	image->workdir = g_strdup(json_string_value(json_object_get(description, "workdir")));
	image->root = g_build_filename(folder, IMAGE_ROOT_NAME, NULL);
	image->python = g_strdup(json_string_value(python));
	image->starts_warm = starts_warm;
	image->fills_workspace = json_is_true(json_object_get(description, "fills_workspace"));
	const char *name;
	json_t *value;
	json_object_foreach(env, name, value)
		image->env = g_environ_setenv(image->env, name, json_string_value(value), TRUE);
	image->home = g_strdup(g_environ_getenv(image->env, "HOME"));
	return g_steal_pointer(&image);
}

struct image *images_find(const char *home, const char *name, struct error *error)
{
	g_autoptr(json_t) names = catalogue_read_names(home, error);
	g_autofree char *id = names ? catalogue_resolve(home, names, name, NULL, error) : NULL;
	return id ? open_image(home, id, error) : NULL;
}

int images_find_pinned(const char *home, const char *folder, struct image **image, struct error *error)
{
	*image = NULL;
	char id[2 * IMAGE_ID_SIZE];
	g_autofree char *path = g_build_filename(folder, IMAGE_PIN_NAME, NULL);
	if (read_text_at(AT_FDCWD, path, id, sizeof(id)) < 0)
		return errno == ENOENT ? 0 : fail_errno(error, "read %s", path);
	if (!is_hex(id, ID_DIGITS))
		return fail(error, ERROR_INTERNAL, "%s holds no image's id", path);
	*image = open_image(home, id, error);
	return *image ? 0 : -1;
}

static json_t *describe_image(const char *home, json_t *names, const char *id)
{
	g_autoptr(json_t) stored = read_description(home, id);
	if (!stored)
		return NULL;
	json_t *own_names = json_array();
	const char *name;
	json_t *named;
	json_object_foreach(names, name, named)
		if (g_strcmp0(json_string_value(named), id) == 0)
			json_array_append_new(own_names, json_string(name));

	json_t *description = json_pack("{ss+ so}", "id", ID_PREFIX, id, "names", own_names);
	static const char *const shown[] = { "user", "env", "python", "size_bytes", "created_at" };
	for (size_t i = 0; i < LENGTH(shown); i++)
		json_object_set(description, shown[i], json_object_get(stored, shown[i]));
	return description;
}

json_t *images_describe(const char *home, const char *name, struct error *error)
{
	g_autoptr(json_t) names = catalogue_read_names(home, error);
	g_autofree char *id = names ? catalogue_resolve(home, names, name, NULL, error) : NULL;
	json_t *description = id ? describe_image(home, names, id) : NULL;
	if (id && !description)
		fail_no_image(name, error);
	return description;
}

static const char *created_at(const json_t *description)
{
	return json_string_value(json_object_get(description, "created_at"));
}

json_t *images_list(const char *home, struct error *error)
{
	g_autoptr(json_t) names = catalogue_read_names(home, error);
	if (!names)
		return NULL;
	json_t *list = json_array();
	g_autoptr(GPtrArray) ids = list_ids(home, "");
	for (unsigned i = 0; i < ids->len; i++) {
		json_t *description = describe_image(home, names, ids->pdata[i]);
		size_t index = json_array_size(list);
		while (index > 0 &&
		       g_strcmp0(created_at(json_array_get(list, index - 1)), created_at(description)) > 0)
			index--;
		json_array_insert_new(list, index, description);
	}
	return list;
}
