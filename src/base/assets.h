/* The guest, the warm library and the drivers. Their paths are beneath SANDBOX_RUNTIME. */
#pragma once

#include "base/asset.h"

/* What is in this folder runs on the host, and is no part of the image. */
#define HOST_ASSETS "host/"

extern const struct asset assets[];
extern const size_t asset_count;
