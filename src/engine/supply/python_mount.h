/* Making a Python from outside the host root, named by --python, usable in sandboxes. */
#pragma once

#include <glib.h>

#include "base/error.h"

/*
 * Adds to @mounts (of struct host_mount) the folders that a virtual environment, conda or pyenv interpreter
 * needs, read-only, at the paths they have on the host. Returns the interpreter's path. All strings go into
 * @strings.
 */
const char *python_mount(const char *given, GArray *mounts, GStringChunk *strings, struct error *error);
