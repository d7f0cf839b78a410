/*
 * Streaming files and folders to and from the selected sandbox. A symbolic link is copied only if its target
 * is inside the folder being copied.
 */
#pragma once

#include "cli/client/rest_client.h"

/* The server's description of a path. */
json_t *transfer_stat(const struct rest_client *client, const char *path, struct error *error);

/* Whether such a description is of a folder, or of a link to one. */
bool transfer_is_folder(const json_t *entry);

/* Sends the file, folder or pipe open at @fd. */
int transfer_up(const struct rest_client *client, int fd, const char *path, struct error *error);

int transfer_down_to_fd(const struct rest_client *client, const char *path, int fd, struct error *error);

/*
 * Fetches what @entry describes, as @target beneath @folder_fd. Whatever the server sends, and whatever links
 * are in the folder, nothing outside it is written. A file replaces an earlier one only once it is whole.
 */
int transfer_down(const struct rest_client *client, const json_t *entry, int folder_fd, const char *target,
		  struct error *error);
