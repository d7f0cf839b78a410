/*
 * The host's side of base/file_protocol.h: files in a box, with the rights of its user. Paths are absolute,
 * as the box sees them.
 */
#pragma once

#include "backend/backend.h"
#include "base/file_protocol.h"

/* Puts a path or a pattern in one of a request's arrays. @text may be NULL. */
int file_request_set(char *field, size_t capacity, const char *text, struct error *error);

/* Returns the request's channel, once the first reply has come and is no failure. */
int box_file_request(struct box *box, const struct file_request *request, struct file_reply *reply,
		     struct error *error);

/* Follows links. */
int box_stat(struct box *box, const char *path, struct file_info *info, struct error *error);

/* Closing an upload's channel before box_write_commit leaves the file as it was. */
int box_write_some(int channel_fd, const char *data, size_t size, struct error *error);
int box_write_attribute(int channel_fd, const char *name, const char *value, struct error *error);
int box_write_commit(int channel_fd, struct file_reply *reply, struct error *error);

struct file_chunk {
	char kind;
	char data[FILE_CHUNK_BYTES];
};

/* Returns the size of the next piece of content; 0 at the end, with the last reply in *@reply; or -1. */
ssize_t box_read_some(int channel_fd, struct file_chunk *chunk, struct file_reply *reply,
		      struct error *error);

/* Its strings point into the chunk that it came in. */
struct received_record {
	struct file_record record;
	const char *path;
	const char *detail;
};

/* Like box_read_some, for an operation that streams records. */
ssize_t box_read_record(int channel_fd, struct file_chunk *chunk, struct received_record *received,
			struct file_reply *reply, struct error *error);

/* Like box_read_record, but fails if the record's path leads out of the request's folder. */
ssize_t box_read_entry(int channel_fd, struct file_chunk *chunk, struct received_record *received,
		       struct file_reply *reply, struct error *error);
