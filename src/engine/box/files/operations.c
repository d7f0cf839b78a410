/*
 * Sending file requests, and the simple operations: stat, make, move, remove, chmod and reading attributes.
 */
#include <string.h>
#include <sys/stat.h>

#include "engine/box/files/internal.h"

/* A trailing slash is dropped, because it would make the kernel follow a final link. */
static int resolve_path(const struct box_view *view, const char *path, char resolved[PATH_MAX],
			struct error *error)
{
	g_autofree char *absolute = box_resolve_path(view, path);
	for (size_t length = strlen(absolute); length > 1 && absolute[length - 1] == '/';)
		absolute[--length] = '\0';
	return file_request_set(resolved, PATH_MAX, absolute, error);
}

int files_send_request(const struct box_view *view, const char *path, struct file_request *request,
		       struct file_reply *reply, struct error *error)
{
	if (resolve_path(view, path, request->path, error) < 0)
		return -1;
	return box_file_request(view->box, request, reply, error);
}

void files_set_request_mode(struct file_request *request, int mode)
{
	if (mode != FILES_DEFAULT_MODE) {
		request->flags |= FILE_SET_MODE;
		request->mode = (uint32_t)mode & ACCESSPERMS;
	}
}

/* Returns whether the worker made something, or -1. */
static int perform_operation(const struct box_view *view, const char *path, struct file_request *request,
			     struct file_entry *entry, struct error *error)
{
	struct file_reply reply;
	cleanup_fd int channel_fd = files_send_request(view, path, request, &reply, error);
	if (channel_fd < 0)
		return -1;
	file_entry_fill(entry, request->op == FILE_MOVE ? request->destination : request->path, &reply.info,
			reply.link_target);
	return request->op == FILE_MAKE_FOLDER && reply.created;
}

int files_stat(const struct box_view *view, const char *path, struct file_entry *entry, struct error *error)
{
	return perform_operation(view, path, &(struct file_request){ .op = FILE_STAT }, entry, error);
}

int files_make_folder(const struct box_view *view, const char *path, int mode, struct file_entry *entry,
		      struct error *error)
{
	struct file_request request = { .op = FILE_MAKE_FOLDER };
	files_set_request_mode(&request, mode);
	return perform_operation(view, path, &request, entry, error);
}

int files_make_link(const struct box_view *view, const char *path, const char *target, bool overwrite,
		    struct file_entry *entry, struct error *error)
{
	struct file_request request = { .op = FILE_MAKE_LINK, .flags = overwrite ? FILE_OVERWRITE : 0 };
	if (file_request_set(request.destination, sizeof(request.destination), target, error) < 0)
		return -1;
	return perform_operation(view, path, &request, entry, error);
}

int files_move(const struct box_view *view, const char *from, const char *to, bool overwrite,
	       struct file_entry *entry, struct error *error)
{
	struct file_request request = { .op = FILE_MOVE, .flags = overwrite ? FILE_OVERWRITE : 0 };
	if (resolve_path(view, to, request.destination, error) < 0)
		return -1;
	return perform_operation(view, from, &request, entry, error);
}

int files_remove(const struct box_view *view, const char *path, bool recursive, struct error *error)
{
	struct file_request request = { .op = FILE_REMOVE, .flags = recursive ? FILE_RECURSIVE : 0 };
	return perform_operation(view, path, &request, NULL, error);
}

int files_chmod(const struct box_view *view, const char *path, int mode, struct file_entry *entry,
		struct error *error)
{
	struct file_request request = { .op = FILE_CHMOD };
	files_set_request_mode(&request, mode);
	return perform_operation(view, path, &request, entry, error);
}

json_t *files_read_attributes(const struct box_view *view, const char *path, struct error *error)
{
	struct file_reply reply;
	cleanup_fd int channel_fd = files_send_request(
		view, path, &(struct file_request){ .op = FILE_READ_ATTRIBUTES }, &reply, error);
	if (channel_fd < 0)
		return NULL;
	g_autoptr(json_t) attributes = json_object();
	g_autofree struct file_chunk *chunk = g_new(struct file_chunk, 1);
	struct received_record received;
	ssize_t size = 0;
	for (ssize_t total = 0; total < FILE_CHUNK_BYTES; total += size) {
		size = box_read_record(channel_fd, chunk, &received, &reply, error);
		if (size <= 0)
			break;
		json_object_set_new(attributes, received.path, text_or_null(received.detail));
	}
	return size < 0 ? NULL : g_steal_pointer(&attributes);
}
