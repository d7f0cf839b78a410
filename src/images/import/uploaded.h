/* Stages an archive or a build's files that were uploaded through a door, and so have no path on the host. */
#pragma once

#include "images/import/image_staging.h"

/* Returns a new file in @staging, to be written. *@path is for `from` in `struct image_params`. */
int uploaded_archive_create(const struct image_staging *staging, char **path, struct error *error);

struct build_files {
	GBytes *containerfile;
	json_t *files;      /* from relative paths to text or {"base64": …}; or NULL */
	char **executables; /* the paths in @files that are executable; or NULL */
};

/* Like images_add, but builds from @files, which replace the source in @params. */
json_t *uploaded_build(const char *home, const struct build_files *files, struct image_params params,
		       struct error *error);
