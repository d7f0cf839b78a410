/* The `volumes` field of a sandbox: [{volume, path, subpath, read_only}]. */
#pragma once

#include "util/fields.h"

/* json_t *, in which each mount has all four members and plain paths. */
field_reader read_volume_mounts;
