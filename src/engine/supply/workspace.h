/* What a new sandbox takes from its OCI image: its workspace's first files, and its working directory. */
#pragma once

#include "engine/supply/engine.h"

/*
 * A new box's workspace is mounted over its image's, so this copies the image's files into it. A host folder
 * that is mounted as the workspace is left alone.
 */
int image_fill_workspace(const struct engine *engine, struct box *box, const struct limits *limits,
			 struct error *error);

/*
 * Sets the working directory of @spec to the WORKDIR of @image, which may be NULL; unless the caller chose a
 * directory, or one of the host @mounts is the workspace.
 */
void image_choose_workdir(const GArray *mounts, const struct image *image, struct sandbox_spec *spec);
