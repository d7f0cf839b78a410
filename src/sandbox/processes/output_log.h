/*
 * The most recent output of a process: both streams in one sequence, addressed by offset. It does no locking.
 */
#pragma once

#include "engine/model/result.h"

enum {
	OUTPUT_LOG_MAX_BYTES = 4 << 20
};

/* Consecutive bytes of one stream. It never ends in the middle of a character, unless the stream does. */
struct log_chunk {
	enum stream stream;
	uint64_t offset;
	GString *bytes;
};

/* Starts zeroed. */
struct log_page {
	GPtrArray *chunks;      /* of struct log_chunk, in order */
	uint64_t offset;        /* the one that was asked for */
	uint64_t dropped_bytes; /* asked for, but no longer kept */
	uint64_t next_offset;
	bool last; /* the process has ended, and no output follows this */
};

void log_page_clear(struct log_page *page);
#define cleanup_log_page __attribute__((cleanup(log_page_clear)))

/* For a protocol with no place to report `dropped_bytes`: puts a line that counts them first, as stdout. */
void log_page_mark_gap(struct log_page *page, const char *line_end);

/* {stream, offset, next_offset, text}, and `base64` if the bytes are not UTF-8. */
json_t *log_chunk_to_json(const struct log_chunk *chunk);

/* Starts zeroed. */
struct output_log {
	GQueue chunks;
	size_t cost_bytes;
	uint64_t start_offset, end_offset;
	struct {
		char bytes[4];
		size_t size;
	} unfinished[2]; /* by stream: a character whose last bytes are still to come */
};

void output_log_add(struct output_log *log, enum stream stream, const char *bytes, size_t size);

/* Call when the output has ended: appends the bytes of any character that was left unfinished. */
void output_log_finish(struct output_log *log);

/* Drops the oldest output until the rest costs at most @limit_bytes, but nothing from @keep_offset on. */
void output_log_trim(struct output_log *log, size_t limit_bytes, uint64_t keep_offset);

/* @offset must not be past the end. Gives at least one character if there is one, whatever the limit. */
void output_log_read(const struct output_log *log, uint64_t offset, size_t limit_bytes,
		     struct log_page *page);

void output_log_clear(struct output_log *log);
