/* The `volumes` field of a sandbox: [{volume, path, subpath, read_only}]. */
#pragma once

#include "util/fields.h"

/* Reads into a `json_t *`, in which each mount has all four members and normalised paths. */
field_reader read_volume_mounts;
