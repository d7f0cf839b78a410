/* An archive or a build's files on their way in from a door, which has no path on the host to give. */
#pragma once

#include "images/import/image_staging.h"

/* Returns a new file in @staging, to be written. *@path is for an order's `from`. */
int inbox_make_archive(const struct image_staging *staging, char **path, struct error *error);

struct build_files {
	GBytes *containerfile;
	json_t *files;      /* from relative paths to text or {"base64": …}; or NULL */
	char **executables; /* those of the paths that are; or NULL */
};

/* As images_add, with these for @params's source. */
json_t *inbox_build(const char *home, const struct build_files *files, struct image_params params,
		    struct error *error);
