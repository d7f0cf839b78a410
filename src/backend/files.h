/* Files in a box, with the rights of its user. Paths are absolute, as the box sees them. */
#pragma once

#include "backend/backend.h"
#include "base/protocol.h"

int box_stat(struct box *box, const char *path, struct file_info *info, struct error *error);

/* A transfer is a channel. Closing an upload's before box_write_commit leaves the file as it was. */
int box_write_begin(struct box *box, const char *path, struct error *error);
int box_write_some(int transfer_fd, const char *data, size_t size, struct error *error);
int box_write_commit(int transfer_fd, struct file_info *info, struct error *error);

int box_write_whole(struct box *box, const char *path, GBytes *content, struct error *error);

int box_read_begin(struct box *box, const char *path, struct file_info *info, struct error *error);

struct file_chunk {
	char kind;
	char data[FILE_CHUNK_BYTES];
};

/* Returns the size of the next piece of content, 0 at the end of the file, or -1. */
ssize_t box_read_some(int transfer_fd, struct file_chunk *chunk, struct error *error);
