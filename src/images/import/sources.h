/* Private to this folder: where images come from. skopeo and Podman do the transport and the build. */
#pragma once

#include "images/import/image_staging.h"

/*
 * Fetches the image that @params describes, and leaves ID_FILE and IMAGE_FOLDER in @staging (see worker.h).
 * *@name gets the source's name for the image, if it has one.
 */
int source_fetch(const struct image_staging *staging, const struct image_params *params, char **name,
		 struct error *error);
