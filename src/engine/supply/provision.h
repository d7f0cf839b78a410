/* From a spec's `snapshot` and `volumes`, to what a box is ordered with. */
#pragma once

#include "engine/supply/folder_store.h"

/* Replaces the names of the snapshot and the volumes by their ids, and takes on the snapshot's image. */
int provision_resolve(struct engine *engine, uint64_t tenant, struct sandbox_spec *spec, struct error *error);

/* The same for the volumes alone. */
int provision_resolve_volumes(struct engine *engine, uint64_t tenant, struct sandbox_spec *spec,
			      struct error *error);

int provision_check_room(const struct sandbox_spec *spec, uint64_t bytes, struct error *error);

/* Opens @staging with a copy of the files of @snapshot, if they suit a sandbox of this @spec. @cancel_fd is
 * as for staging_dir_fill. */
int provision_files(struct engine *engine, uint64_t tenant, const struct sandbox_spec *spec,
		    const char *snapshot, int cancel_fd, struct staging_dir *staging, struct error *error);

int provision_volumes(struct engine *engine, uint64_t tenant, const struct sandbox_spec *spec,
		      struct volume_mounts *mounts, struct error *error);

/* For a settled @spec that is to be stored: gives it the working directory of the image that it will be on.
 */
void provision_workdir(struct engine *engine, uint64_t tenant, struct sandbox_spec *spec);
