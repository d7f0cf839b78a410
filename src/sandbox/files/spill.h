/*
 * Saving output that is too long to show, to a file in the sandbox but outside its workspace. Only the latest
 * files are kept. A failure to save is no failure of the run: there is then no path.
 */
#pragma once

#include "engine/model/result.h"
#include "sandbox/core/use.h"

enum {
	SPILL_MAX_BYTES = 64 << 20, /* of each stream; the rest is left out */
	SPILL_FILES_KEPT = 20
};

/* Set @use and @threshold_bytes, and zero the rest. */
struct spill {
	const struct sandbox_use *use;
	size_t threshold_bytes; /* a stream no longer than this is not saved */
	struct spilled_stream {
		GString *head; /* the output until it passes the threshold */
		size_t size;
		struct upload *upload;
		char *path; /* after spill_finish, NULL unless it was saved */
	} streams[2];
};

void spill_add(struct spill *spill, enum stream stream, const char *bytes, size_t size);
void spill_finish(struct spill *spill);
void spill_clear(struct spill *spill);

/* Saves @content, such as an image, in the same folder. Returns its path, which the caller frees, or NULL. */
char *spill_save(const struct sandbox_use *use, const char *extension, GBytes *content);
