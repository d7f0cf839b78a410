/*
 * The warm Python of a box on an OCI image. A warm parent can enter any sandbox, and an image's interpreter
 * is untrusted. So it is started inside its own box instead, behind every wall, ahead of need. So is a
 * container's, where a fork from outside would bypass the runtime.
 */
#pragma once

#include "backend/backend.h"

/* Returns the socket on which it will greet as a worker, or -1. @config is for the host image. */
int prestart_python(struct box *box, const struct launcher_config *config);
