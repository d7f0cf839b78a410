/* An image comes and goes by one rename. Changes to the names are serialised by a lock on IMAGES_FOLDER. */
#include "images/import/import.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/state_dir.h"
#include "images/catalogue.h"
#include "images/import/sources.h"
#include "images/import/worker.h"

const char *const image_rights_names[IMAGE_RIGHTS_COUNT] = { "none", "pull", "build" };

/* Returns IMAGES_FOLDER, locked. */
static int lock_catalogue(const char *home, struct error *error)
{
	g_autofree char *path = g_build_filename(home, IMAGES_FOLDER, NULL);
	cleanup_fd int fd = open(path, O_DIRECTORY | O_CLOEXEC);
	if (fd < 0 || TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) < 0)
		return fail_errno(error, "lock %s", path);
	return steal_fd(&fd);
}

static int write_names(const char *home, const json_t *names, struct error *error)
{
	g_autofree char *path = g_build_filename(home, IMAGES_FOLDER, NAMES_FILE, NULL);
	cleanup_free char *text = json_dumps(names, JSON_INDENT(2) | JSON_SORT_KEYS);
	g_autoptr(GError) problem = NULL;
	if (!g_file_set_contents_full(path, text, -1,
				      G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE, 0600,
				      &problem))
		return fail(error, ERROR_INTERNAL, "%s", problem->message);
	return 0;
}

static json_t *publish_image(const struct image_staging *staging, const char *name, struct error *error)
{
	char id[2 * IMAGE_ID_SIZE];
	cleanup_fd int images_fd = lock_catalogue(staging->home, error);
	g_autoptr(json_t) names = images_fd < 0 ? NULL : catalogue_read_names(staging->home, error);
	if (!names)
		return NULL;
	if (read_text_at(staging->fd, ID_FILE, id, sizeof(id)) < 0 ||
	    (faccessat(images_fd, id, F_OK, 0) < 0 &&
	     renameat(staging->fd, IMAGE_FOLDER, images_fd, id) < 0)) {
		error_set_errno(error, "keep the image, which may have just been removed");
		return NULL;
	}
	json_object_set_new(names, name, json_string(id));
	return write_names(staging->home, names, error) < 0 ? NULL
							    : images_describe(staging->home, name, error);
}

json_t *images_add(const char *home, const struct image_params *params, struct error *error)
{
	if (params->source == IMAGE_FROM_BUILD && !params->name) {
		error_set(error, ERROR_INVALID, "a build needs a name for its image; give one with --name");
		return NULL;
	}
	g_autofree char *given_name = params->name ? image_name_parse(params->name, error) : NULL;
	g_autofree char *own_name = NULL;
	cleanup_image_staging struct image_staging staging = IMAGE_STAGING_INIT;
	if ((params->name && !given_name) || image_staging_open(&staging, home, error) < 0 ||
	    source_fetch(&staging, params, &own_name, error) < 0)
		return NULL;
	return publish_image(&staging, given_name ?: own_name, error);
}

/*
 * Stopped sandboxes and snapshots hold no lock on their image, but a file in their folder pins it. Adds to
 * @folders each folder under @kind whose subfolder @inner pins the image @id.
 */
static int list_pins(const char *home, const char *kind, const char *inner, const char *id,
		     GPtrArray *folders, struct error *error)
{
	g_autofree char *path = g_build_filename(home, kind, NULL);
	cleanup_dir DIR *dir = opendir(path);
	if (!dir)
		return errno == ENOENT ? 0 : fail_errno(error, "read %s", path);
	for (struct dirent *entry = readdir(dir); entry; entry = readdir(dir)) {
		char pinned[2 * IMAGE_ID_SIZE];
		g_autofree char *pin = g_build_filename(entry->d_name, inner, IMAGE_PIN_NAME, NULL);
		if (read_text_at(dirfd(dir), pin, pinned, sizeof(pinned)) > 0 && g_str_equal(pinned, id))
			g_ptr_array_add(folders, g_strdup(entry->d_name));
	}
	return 0;
}

/*
 * Fails if anything pins the image @id. With @purge, the sandboxes that `sandlot mcp` keeps, whose ids begin
 * with a letter, are moved into @staging instead, to be deleted with it.
 */
static int unpin(const struct image_staging *staging, const char *id, bool purge, struct error *error)
{
	g_autoptr(GPtrArray) sandboxes = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GPtrArray) snapshots = g_ptr_array_new_with_free_func(g_free);
	if (list_pins(staging->home, SANDBOXES_FOLDER, "", id, sandboxes, error) < 0 ||
	    list_pins(staging->home, SNAPSHOTS_FOLDER, STORED_FILES, id, snapshots, error) < 0)
		return -1;
	if (snapshots->len)
		return fail(error, ERROR_CONFLICT, "delete snapshot %s first", (char *)snapshots->pdata[0]);
	for (unsigned i = 0; i < sandboxes->len; i++) {
		const char *name = sandboxes->pdata[i];
		if (g_ascii_isdigit(name[0]))
			return fail(error, ERROR_CONFLICT, "delete sandbox %s first", name);
		if (!purge)
			return fail(
				error, ERROR_CONFLICT,
				"`sandlot mcp` keeps files on it, which `sandlot image rm --purge` deletes too");
	}
	for (unsigned i = 0; i < sandboxes->len; i++) {
		g_autofree char *path =
			g_build_filename(staging->home, SANDBOXES_FOLDER, sandboxes->pdata[i], NULL);
		if (renameat(AT_FDCWD, path, staging->fd, sandboxes->pdata[i]) < 0)
			return fail_errno(error, "delete %s", path);
	}
	return 0;
}

/* Removes @name from @names, or every name of @id if that is NULL. Returns whether @id has one left. */
static bool drop_names(json_t *names, const char *name, const char *id)
{
	bool is_named = false;
	const char *key;
	json_t *value;
	void *next;
	json_object_foreach_safe(names, next, key, value) {
		if (g_strcmp0(json_string_value(value), id) != 0)
			continue;
		if (!name || g_str_equal(key, name))
			json_object_del(names, key);
		else
			is_named = true;
	}
	return is_named;
}

static int remove_image(const char *home, const char *name, bool purge, struct error *error)
{
	cleanup_image_staging struct image_staging staging = IMAGE_STAGING_INIT;
	cleanup_fd int images_fd =
		image_staging_open(&staging, home, error) < 0 ? -1 : lock_catalogue(home, error);
	g_autoptr(json_t) names = images_fd < 0 ? NULL : catalogue_read_names(home, error);
	g_autofree char *matched = NULL;
	g_autofree char *id = names ? catalogue_resolve(home, names, name, &matched, error) : NULL;
	if (!id)
		return -1;
	if (drop_names(names, matched, id))
		return write_names(home, names, error);

	/* A pin is only written under a shared lock on the image, so none can appear after this lock. */
	cleanup_fd int fd = openat(images_fd, id, O_DIRECTORY | O_CLOEXEC);
	if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) < 0)
		return fail(error, ERROR_CONFLICT, "image %s is in use: a sandbox is running on it", name);
	if (unpin(&staging, id, purge, error) < 0)
		return fail_context(error, "image %s is in use", name);
	if (write_names(home, names, error) < 0)
		return -1;
	if (fd >= 0 && renameat(images_fd, id, staging.fd, IMAGE_FOLDER) < 0)
		return fail_errno(error, "remove image %s", name);
	return 0;
}

int images_remove(const char *home, const char *name, struct error *error)
{
	return remove_image(home, name, false, error);
}

int images_purge(const char *home, const char *name, struct error *error)
{
	return remove_image(home, name, true, error);
}
