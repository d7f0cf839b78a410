/* One output stream of a run. Past the cap, its head and its tail are kept. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum {
	CAPTURE_CAP_BYTES = 1 << 20
};

/* Starts zeroed. The cap is applied lazily, so @kept can grow to twice its size. */
struct capture {
	GString *kept;
	uint64_t total_bytes;
	size_t cap_bytes; /* 0 for CAPTURE_CAP_BYTES */
};

void capture_add(struct capture *capture, const char *bytes, size_t size);
void capture_clear(struct capture *capture);
struct capture capture_copy(const struct capture *capture);

/* How many bytes are in memory, which can be twice the cap. */
size_t capture_size(const struct capture *capture);

/* Lowers the cap to @cap_bytes if that is less, and frees all that is past it. */
void capture_shrink(struct capture *capture, size_t cap_bytes);

/* Whether capture_render leaves something out. */
bool capture_is_cut(const struct capture *capture, size_t cap_bytes);

/*
 * At most @cap_bytes of the stream, cut between characters, with a line in the middle that counts what is
 * left out.
 */
GString *capture_render(const struct capture *capture, size_t cap_bytes);

/* The last few kilobytes as a C string, which the caller frees. */
char *capture_tail(const struct capture *capture);

/* The last few hundred characters on one line, to quote in a message. The caller frees the string. */
char *capture_excerpt(const struct capture *capture);
