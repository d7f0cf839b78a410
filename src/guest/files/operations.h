/* The operations of a file worker (see worker.h), and the helpers that they share. Private to this folder. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "base/file_protocol.h"
#include "base/frame.h"

enum {
	CHANNEL_FD = 0
};

/* The prefix of an upload's temporary name, which it has for the instant before it replaces a file. */
#define UPLOAD_PREFIX ".sandlot-upload-"

/* What an operation leaves in @reply is sent as the last reply. */
typedef int file_operation(const struct file_request *request, struct file_reply *reply);

file_operation stat_file, make_folder, make_link, move_file, remove_file, chmod_file;
file_operation read_file, write_file;
file_operation read_attributes;
file_operation list_folder;
file_operation watch_folder;

/* Sends the first reply of an operation that goes on to send chunks. */
void begin_stream(const struct file_reply *reply);

/* Sends FILE_CHUNK_END, if a stream was begun. */
void end_stream(void);

/* Sends one record as a chunk. Exits if the host has gone. */
void send_record(const struct file_record *record, const char *path, const char *detail);

struct file_info info_of(const struct stat *status);

/* Does not follow a link, but says where it leads. */
int describe_at(int dir_fd, const char *path, struct file_info *info, char link_target[PATH_MAX]);

bool has_attributes_at(int dir_fd, const char *path);

/* Gives @to_fd the attributes of @from_fd, in place of its own. Returns -1 with errno set on failure. */
int copy_user_attributes(int from_fd, int to_fd);

/* Returns a descriptor of a folder that can be listed. */
int open_folder(const char *path, struct error *error);

/*
 * A glob with no slash is matched against the last component of @path. In one with a slash, ** matches any
 * number of components.
 */
bool glob_matches(const char *glob, const char *path, bool ignore_case);
