/*
 * The prestarted Python of a box on an OCI image or in a container. Neither can have a worker forked from a
 * warm parent: a parent can enter any sandbox, and an image's interpreter is untrusted; and a fork from
 * outside would bypass a container's runtime. So Python is started inside the box instead, behind every wall,
 * ahead of need.
 */
#pragma once

#include "backend/backend.h"

/*
 * Returns the socket on which the new Python will greet as a worker, or -1. @config gives the base
 * environment, and the interpreter of a box that has no image.
 */
int prestart_python(struct box *box, const struct launcher_config *config);
