/*
 * The warm Python of a box on an OCI image. A warm parent can enter any sandbox, and an image's interpreter
 * is untrusted. So it is started inside its own box instead, behind every wall, ahead of need.
 */
#pragma once

#include "backend/backend.h"

/* Returns the socket on which it will greet as a worker, or -1. @base_env is that of the host image. */
int standby_start(struct box *box, char **base_env);
