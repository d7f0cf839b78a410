/* Editing a file in place. Any thread may call. */
#pragma once

#include "sandbox/core/use.h"

enum {
	EDIT_MAX_BYTES = 32 << 20
};

/*
 * Replaces @old_text, which must occur exactly once unless @all is set, and returns how often it did. In a
 * file with CRLF line ends, a bare LF in either text stands for one. A failure leaves the file as it was.
 */
int files_edit(const struct sandbox_use *use, const char *path, GBytes *old_text, GBytes *new_text, bool all,
	       struct error *error);
