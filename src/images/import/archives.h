/* Private to this folder: getting an archive ready for skopeo. */
#pragma once

#include "images/import/image_staging.h"

struct archive_source {
	const char *reference; /* for skopeo; or NULL if the archive is a plain tar of a root */
	char *name;            /* the image's own, or NULL. The caller frees it */
};

/*
 * Tells the kind of the archive in @params by its content, and puts it in @staging in a form that skopeo
 * reads. The reference is relative to @staging.
 */
int archive_prepare(const struct image_staging *staging, const struct image_params *params,
		    struct archive_source *source, struct error *error);
