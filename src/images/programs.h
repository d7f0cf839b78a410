/* Looking up paths and programs in an image's files, from the host. */
#pragma once

#include "backend/backend.h"

/* Opens @path as if @root_fd were the root, so that no link leads out of it. */
int open_in_root(int root_fd, const char *path, int flags);

/* Like open_in_root, but fails if the path crosses into another mount. */
int open_in_root_mount(int root_fd, const char *path, int flags);

/* The path of the first executable @name on @search_path, a PATH; or NULL. The caller frees it. */
char *root_find_program(int root_fd, const char *search_path, const char *name);

/* Like root_find_program, on the image's own PATH. */
char *image_find_program(const struct image *image, const char *name);

/* Whether a box on an image has @name, from the image or installed since. */
bool image_box_has_program(struct box *box, const char *name);
