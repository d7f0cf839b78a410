/* Turns a spec's `snapshot` and `volumes` into the files and mounts that its box is built with. */
#pragma once

#include "engine/supply/folder_store.h"

/*
 * In @spec, replaces the names of the snapshot and the volumes by their ids, and sets the snapshot's image.
 */
int provision_resolve(struct engine *engine, uint64_t tenant, struct sandbox_spec *spec, struct error *error);

/* Like provision_resolve, for the volumes alone. */
int provision_resolve_volumes(struct engine *engine, uint64_t tenant, struct sandbox_spec *spec,
			      struct error *error);

/* Fails if files of @bytes would not fit in the disk limit of @spec. */
int provision_check_room(const struct sandbox_spec *spec, uint64_t bytes, struct error *error);

/*
 * Opens @staging and copies the files of @snapshot into it. Fails if they were made on another image than
 * that of @spec, or exceed its disk limit. @cancel_fd is as for staging_dir_fill.
 */
int provision_files(struct engine *engine, uint64_t tenant, const struct sandbox_spec *spec,
		    const char *snapshot, int cancel_fd, struct staging_dir *staging, struct error *error);

/* Looks up the volumes of @spec, and fills @mounts for `struct box_params`. */
int provision_volumes(struct engine *engine, uint64_t tenant, const struct sandbox_spec *spec,
		      struct volume_mounts *mounts, struct error *error);

/*
 * Gives @spec the working directory of the image that it will run on. Call after provision_resolve, for a
 * spec that is stored before its box is built.
 */
void provision_workdir(struct engine *engine, uint64_t tenant, struct sandbox_spec *spec);
