#pragma once

#include "engine/supply/engine.h"

/*
 * A new box's workspace covers its image's, so it starts as a copy of that. A host folder is left as it is.
 */
int image_fill_workspace(const struct engine *engine, struct box *box, const struct limits *limits,
			 struct error *error);

/* Starts @spec in the WORKDIR of @image, which may be NULL, unless the caller chose a directory or one of the
 * host @mounts is the workspace. */
void image_choose_workdir(const GArray *mounts, const struct image *image, struct sandbox_spec *spec);
