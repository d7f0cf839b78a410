/*
 * The frames on a GUEST_FILE channel. The host sends one request, and a file worker answers with a reply. If
 * that reports success and the operation streams, chunks follow, then FILE_CHUNK_END, then a last reply.
 * Closing the channel ends the worker.
 */
#pragma once

#include <limits.h>
#include <stdint.h>

#include "base/error.h"

#define USER_ATTRIBUTES "user."

enum file_op {
	FILE_STAT,
	FILE_MAKE_FOLDER,
	FILE_MOVE,
	FILE_REMOVE,
	FILE_CHMOD,
	FILE_READ,            /* streams content */
	FILE_WRITE,           /* streams content from the host, whose FILE_CHUNK_END commits it */
	FILE_LIST,            /* streams records */
	FILE_WATCH,           /* likewise */
	FILE_READ_ATTRIBUTES, /* streams a record for each extended attribute, its name as the path */
	FILE_MAKE_LINK,       /* a symbolic one, whose text is @destination */
	FILE_OP_COUNT,
};

enum file_flag {
	FILE_FOLLOW = 1 << 0, /* FILE_STAT describes what a link leads to */
	FILE_RECURSIVE = 1 << 1,
	FILE_OVERWRITE = 1 << 2,
	FILE_IGNORE_CASE = 1 << 3,
	FILE_SET_MODE = 1 << 4,
};

enum {
	FILE_PATTERN_SIZE = 1024
};

struct file_request {
	uint32_t op;
	uint32_t flags;
	uint32_t mode;
	uint32_t depth, limit;  /* for FILE_LIST */
	int64_t offset, length; /* for FILE_READ: negative for "from the end" and for "all" */
	char path[PATH_MAX];
	char destination[PATH_MAX];
	char glob[FILE_PATTERN_SIZE]; /* @glob and @text may be "" */
	char text[FILE_PATTERN_SIZE];
};

struct file_info {
	uint64_t size;
	int64_t modified_ns;
	uint32_t mode;
	uint32_t target_mode; /* of what a link leads to; 0 if that is missing */
	uint32_t uid;
	uint32_t has_attributes; /* extended ones, named USER_ATTRIBUTES… */
};

struct file_reply {
	uint32_t failed;
	uint32_t created;    /* by FILE_MAKE_FOLDER */
	uint32_t truncated;  /* FILE_LIST left something out */
	uint32_t unreadable; /* how many folders and files FILE_LIST was not allowed to look in */
	struct file_info info;
	struct error error;
	char link_target[PATH_MAX];
};

/*
 * A chunk is one of these bytes and then, for FILE_CHUNK_DATA, up to FILE_CHUNK_BYTES of content or one
 * record.
 */
enum {
	FILE_CHUNK_DATA = 'd',
	FILE_CHUNK_ATTRIBUTE = 'a', /* in a FILE_WRITE: an extended attribute's name, a NUL and its value */
	FILE_CHUNK_END = 'e',
	FILE_CHUNK_BYTES = 64 << 10
};

enum file_change {
	FILE_CREATED,
	FILE_WRITTEN,
	FILE_REMOVED,
	FILE_MOVED_FROM,
	FILE_MOVED_TO,
	FILE_ATTRIBUTES_CHANGED,
	FILE_CHANGES_LOST, /* they came faster than they were read */
	FILE_CHANGE_COUNT,
};

/*
 * One entry, match or change. Two strings follow it, each with its NUL: a path from the request's folder, and
 * a detail, which is the matching line if @line is not 0, and otherwise a link's target.
 */
struct file_record {
	struct file_info info;
	uint64_t line;
	uint32_t change;
};
