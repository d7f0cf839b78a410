/* The guest, the warm library and the drivers, embedded at build time by embed.py. */
#pragma once

#include <stddef.h>

/* What is in this folder runs on the host, and is no part of the image. */
#define HOST_ASSETS "host/"

struct asset {
	const char *path; /* beneath SANDBOX_RUNTIME */
	const char *start;
	const char *end;
};

extern const struct asset assets[];
extern const size_t asset_count;
