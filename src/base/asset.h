/* A file that scripts/embed.py put into the program. */
#pragma once

#include <stddef.h>

struct asset {
	const char *path; /* beneath the folder that it came from */
	const char *start;
	const char *end;
};
