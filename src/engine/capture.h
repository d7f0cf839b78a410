/* One output stream of a run. Past the cap, its head and its tail are kept. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum {
	CAPTURE_CAP_BYTES = 1 << 20
};

/* Starts zeroed. */
struct capture {
	GString *kept;
	uint64_t total_bytes;
};

void capture_add(struct capture *capture, const char *bytes, size_t size);
void capture_clear(struct capture *capture);

/*
 * At most @cap_bytes of it, cut between characters, with a line in the middle that counts what is left out.
 */
GString *capture_render(const struct capture *capture, size_t cap_bytes);

/* Its last few kilobytes as a C string, which the caller frees. */
char *capture_tail(const struct capture *capture);
