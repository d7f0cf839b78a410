/*
 * The files embedded in the program: the guest, the warm library and the drivers. Their paths are relative to
 * SANDBOX_RUNTIME. The build generates the table; see launcher/meson.build.
 */
#pragma once

#include "base/asset.h"

/* Assets in this folder run on the host, and are not put in any box. */
#define HOST_ASSETS "host/"

extern const struct asset assets[];
extern const size_t asset_count;
