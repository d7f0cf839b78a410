#include "engine/supply/provision.h"

#include <fcntl.h>
#include <inttypes.h>

#include "base/cleanup.h"
#include "base/state_dir.h"
#include "engine/supply/workspace.h"
#include "images/images.h"

static int fail_image(const struct stored_folder *snapshot, struct error *error)
{
	return fail(error, ERROR_CONFLICT, "snapshot %s was taken on %.200s, and fits no other image",
		    stored_folder_text(snapshot, "id"),
		    stored_folder_text(snapshot, "image") ?: "the host's image");
}

int provision_resolve_volumes(struct engine *engine, uint64_t tenant, struct sandbox_spec *spec,
			      struct error *error)
{
	struct volume_mounts mounts;
	if (provision_volumes(engine, tenant, spec, &mounts, error) < 0)
		return -1;
	for (unsigned i = 0; i < mounts.count; i++)
		json_object_set_new(json_array_get(spec->volumes, i), "volume",
				    json_string(mounts.items[i].id));
	return 0;
}

int provision_resolve(struct engine *engine, uint64_t tenant, struct sandbox_spec *spec, struct error *error)
{
	cleanup_stored_folder struct stored_folder snapshot = { 0 };
	if (spec->snapshot) {
		if (folder_store_take(engine, &snapshot_store, tenant, spec->snapshot, &snapshot, error) < 0)
			return -1;
		g_free(spec->snapshot);
		g_free(spec->image);
		spec->snapshot = g_strdup(stored_folder_text(&snapshot, "id"));
		spec->image = g_strdup(stored_folder_text(&snapshot, "image"));
	}
	return provision_resolve_volumes(engine, tenant, spec, error);
}

/* The name that a snapshot was taken under may have moved to a newer image since. */
static struct image *find_pinned_image(const struct engine *engine, const struct stored_folder *snapshot)
{
	g_autofree char *files = g_build_filename(snapshot->path, STORED_FILES, NULL);
	struct image *image = NULL;
	images_find_pinned(engine->images_home, files, &image, &(struct error){ 0 });
	return image;
}

/* An image or a snapshot that cannot be found is reported when the box is built. */
void provision_workdir(struct engine *engine, uint64_t tenant, struct sandbox_spec *spec)
{
	struct error error;
	cleanup_stored_folder struct stored_folder snapshot = { 0 };
	if (!spec->image || (spec->snapshot && folder_store_take(engine, &snapshot_store, tenant,
								 spec->snapshot, &snapshot, &error) < 0))
		return;
	cleanup_image struct image *image = spec->snapshot
						    ? find_pinned_image(engine, &snapshot)
						    : images_find(engine->images_home, spec->image, &error);
	image_choose_workdir(engine->mounts, image, spec);
}

int provision_check_room(const struct sandbox_spec *spec, uint64_t bytes, struct error *error)
{
	if (bytes > spec->limits.disk_bytes)
		return fail(error, ERROR_INVALID, "the files need a `disk_mb` of at least %" PRIu64,
			    (bytes >> 20) + 1);
	return 0;
}

/* An image may go by several names. */
static bool is_on_image(const struct engine *engine, const struct stored_folder *snapshot, const char *name)
{
	if (g_strcmp0(name, stored_folder_text(snapshot, "image")) == 0)
		return true;
	cleanup_image struct image *named =
		name ? images_find(engine->images_home, name, &(struct error){ 0 }) : NULL;
	cleanup_image struct image *pinned = find_pinned_image(engine, snapshot);
	return named && pinned && g_str_equal(named->key.id, pinned->key.id);
}

int provision_files(struct engine *engine, uint64_t tenant, const struct sandbox_spec *spec,
		    const char *snapshot, int cancel_fd, struct staging_dir *staging, struct error *error)
{
	cleanup_stored_folder struct stored_folder stored = { 0 };
	if (folder_store_take(engine, &snapshot_store, tenant, snapshot, &stored, error) < 0)
		return -1;
	if (!is_on_image(engine, &stored, spec->image))
		return fail_image(&stored, error);
	if (provision_check_room(spec,
				 (uint64_t)json_integer_value(json_object_get(stored.record, "size_bytes")),
				 error) < 0)
		return -1;

	stored_folder_mark_used(&stored);
	cleanup_fd int files_fd = openat(stored.fd, STORED_FILES, O_DIRECTORY | O_CLOEXEC);
	if (files_fd < 0)
		return fail_errno(error, "open the files of snapshot %s", stored_folder_text(&stored, "id"));
	if (staging_dir_open(staging, engine, error) < 0)
		return -1;
	return staging_dir_fill(staging, ".", files_fd, spec->limits.disk_bytes, cancel_fd, error);
}

static const char *text_in(const json_t *mount, const char *member)
{
	return json_string_value(json_object_get(mount, member)) ?: "";
}

int provision_volumes(struct engine *engine, uint64_t tenant, const struct sandbox_spec *spec,
		      struct volume_mounts *mounts, struct error *error)
{
	*mounts = (struct volume_mounts){ .count = MIN(json_array_size(spec->volumes), MAX_VOLUME_MOUNTS) };
	for (unsigned i = 0; i < mounts->count; i++) {
		const json_t *asked = json_array_get(spec->volumes, i);
		cleanup_stored_folder struct stored_folder volume = { 0 };
		if (folder_store_take(engine, &volume_store, tenant, text_in(asked, "volume"), &volume,
				      error) < 0)
			return -1;
		struct volume_mount *mount = &mounts->items[i];
		g_strlcpy(mount->id, stored_folder_text(&volume, "id"), sizeof(mount->id));
		g_strlcpy(mount->path, text_in(asked, "path"), sizeof(mount->path));
		g_strlcpy(mount->subpath, text_in(asked, "subpath"), sizeof(mount->subpath));
		mount->read_only = json_is_true(json_object_get(asked, "read_only"));
	}
	return 0;
}
