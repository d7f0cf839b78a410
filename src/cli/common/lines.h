/* Reading jobs or messages a line at a time, in bounded memory. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* Starts zeroed, but for @fd. */
struct line_reader {
	int fd;
	void (*on_idle)(void); /* NULL, or called after each second without input */
	uint64_t number;       /* of the line last read */
	size_t start;
	size_t end;
	char buffer[65536];
};

enum line_kind {
	LINE_FAILED = -1,
	LINE_NONE,
	LINE_READ,
	LINE_TOO_LONG
};

/*
 * Puts the next line that is not blank into @line, without a byte order mark. A line longer than @max_bytes
 * is skipped to its end, and gives LINE_TOO_LONG.
 */
enum line_kind line_read(struct line_reader *reader, GString *line, size_t max_bytes, struct error *error);
