/*
 * Uploads and downloads. A sandbox found past its disk limit has all its processes killed. So an upload is
 * measured against the room that is left, and refused before it comes to that.
 */
#include <inttypes.h>

#include "engine/box/files/internal.h"

enum {
	/* A full measure of disk use walks every file. A small upload walks only this many entries. */
	SMALL_UPLOAD_BYTES = 1 << 20,
	SMALL_UPLOAD_ENTRIES = 256,
	/* For new folders, and for rounding up to blocks. */
	SLACK_BYTES = 64 << 10,
	BLOCK_BYTES = 4096,
};

struct upload {
	const struct box_view *view;
	struct file_request request;
	int channel_fd;
	uint64_t written_bytes;
	uint64_t reserved_bytes; /* its share of the box's incoming_bytes */
	uint64_t used_bytes;     /* by the sandbox's files, when last measured */
	struct breaches breaches;
};

static int fail_full(const struct upload *upload, struct error *error)
{
	return fail(error, ERROR_NO_SPACE,
		    "the upload does not fit in the sandbox's disk limit of %" PRIu64 " MB",
		    upload->view->spec->limits.disk_bytes >> 20);
}

static bool fits_disk_limit(const struct upload *upload)
{
	const struct box_view *view = upload->view;
	return upload->used_bytes + view->box->incoming_bytes + SLACK_BYTES <= view->spec->limits.disk_bytes;
}

/* A small upload makes do with an estimate, unless that would refuse it. */
static void measure_used_bytes(struct upload *upload)
{
	struct box *box = upload->view->box;
	uint64_t stored_bytes = box->stored_bytes;
	if (stored_bytes && upload->reserved_bytes <= SMALL_UPLOAD_BYTES) {
		/* Where nothing has run yet, only uploads have written. */
		uint64_t seen_bytes =
			box->last_tag ? box_ops(box)->measure_disk(box, SMALL_UPLOAD_ENTRIES) : 0;
		upload->used_bytes = MAX(stored_bytes, seen_bytes);
		if (fits_disk_limit(upload))
			return;
	}
	box->stored_bytes = upload->used_bytes = box_ops(box)->measure_disk(box, UINT64_MAX);
}

static int reserve_space(struct upload *upload, uint64_t size, struct error *error)
{
	uint64_t before = upload->reserved_bytes;
	if (size <= before)
		return 0;
	if (size > upload->view->spec->limits.disk_bytes)
		return fail_full(upload, error);
	upload->reserved_bytes = size;
	upload->view->box->incoming_bytes += size - before;
	if (before == 0 ||
	    (before <= SMALL_UPLOAD_BYTES && (size > SMALL_UPLOAD_BYTES || !fits_disk_limit(upload))))
		measure_used_bytes(upload);
	return fits_disk_limit(upload) ? 0 : fail_full(upload, error);
}

/*
 * Returns -1. Code that writes during an upload can still pass the disk limit, which kills the file worker;
 * the error then says that the disk is full.
 */
static int fail_write(const struct upload *upload, struct error *error)
{
	struct breaches now;
	box_ops(upload->view->box)->read_breaches(upload->view->box, &now);
	return now.disk_kills > upload->breaches.disk_kills ? fail_full(upload, error) : -1;
}

struct upload *upload_begin(const struct box_view *view, const char *path, int mode, int64_t size,
			    struct error *error)
{
	if (g_str_has_suffix(path, "/")) {
		error_set(error, ERROR_INVALID, "%s names a folder, not a file", path);
		return NULL;
	}
	g_autoptr(upload_t) upload = g_new(struct upload, 1);
	*upload = (struct upload){ .view = view, .request.op = FILE_WRITE, .channel_fd = -1 };
	files_set_request_mode(&upload->request, mode);
	if (reserve_space(upload, (uint64_t)MAX(size, 0), error) < 0)
		return NULL;
	box_ops(view->box)->read_breaches(view->box, &upload->breaches);
	struct file_reply reply;
	upload->channel_fd = files_send_request(view, path, &upload->request, &reply, error);
	return upload->channel_fd < 0 ? NULL : g_steal_pointer(&upload);
}

int upload_write(struct upload *upload, const void *data, size_t size, struct error *error)
{
	upload->written_bytes += size;
	if (reserve_space(upload, upload->written_bytes, error) < 0)
		return -1;
	return box_write_some(upload->channel_fd, data, size, error) < 0 ? fail_write(upload, error) : 0;
}

int upload_set_attribute(struct upload *upload, const char *name, const char *value, struct error *error)
{
	if (strlen(name) + strlen(value) > FILES_MAX_ATTRIBUTE_BYTES)
		return fail(error, ERROR_INVALID, "the attribute %.64s is over the limit of %d bytes", name,
			    FILES_MAX_ATTRIBUTE_BYTES);
	return box_write_attribute(upload->channel_fd, name, value, error);
}

int upload_commit(struct upload *upload, struct file_entry *entry, struct error *error)
{
	struct file_reply reply;
	if (box_write_commit(upload->channel_fd, &reply, error) < 0)
		return fail_write(upload, error);
	upload->view->box->stored_bytes += upload->written_bytes + BLOCK_BYTES;
	file_entry_fill(entry, upload->request.path, &reply.info, reply.link_target);
	return 0;
}

void upload_free(struct upload *upload)
{
	if (!upload)
		return;
	close_fd(&upload->channel_fd);
	upload->view->box->incoming_bytes -= upload->reserved_bytes;
	g_free(upload);
}

int files_write(const struct box_view *view, const char *path, int mode, GBytes *content,
		struct file_entry *entry, struct error *error)
{
	size_t size;
	const void *data = g_bytes_get_data(content, &size);
	g_autoptr(upload_t) upload = upload_begin(view, path, mode, (int64_t)size, error);
	if (!upload || upload_write(upload, data, size, error) < 0)
		return -1;
	return upload_commit(upload, entry, error);
}

struct download {
	int channel_fd;
	uint64_t left_bytes;
	struct file_chunk chunk;
};

struct download *download_begin(const struct box_view *view, const char *path, int64_t offset, int64_t length,
				struct file_info *info, struct error *error)
{
	struct file_request request = { .op = FILE_READ, .offset = offset, .length = length };
	struct file_reply reply;
	int channel_fd = files_send_request(view, path, &request, &reply, error);
	if (channel_fd < 0)
		return NULL;
	if (info)
		*info = reply.info;
	struct download *download = g_new(struct download, 1);
	download->channel_fd = channel_fd;
	download->left_bytes = length < 0 ? UINT64_MAX : (uint64_t)length;
	return download;
}

ssize_t download_next(struct download *download, const void **data, struct error *error)
{
	struct file_reply reply;
	ssize_t size = box_read_some(download->channel_fd, &download->chunk, &reply, error);
	if (size <= 0)
		return size;
	if ((uint64_t)size > download->left_bytes)
		return fail(error, ERROR_UNAVAILABLE, "the sandbox sent more of a file than was asked for");
	download->left_bytes -= (uint64_t)size;
	*data = download->chunk.data;
	return size;
}

void download_free(struct download *download)
{
	if (download)
		close_fd(&download->channel_fd);
	g_free(download);
}

GBytes *files_read(const struct box_view *view, const char *path, int64_t offset, int64_t length,
		   struct file_info *info, struct error *error)
{
	g_autoptr(download_t) download = download_begin(view, path, offset, length, info, error);
	if (!download)
		return NULL;
	g_autoptr(GString) content = g_string_new(NULL);
	const void *data;
	ssize_t size;
	while ((size = download_next(download, &data, error)) > 0)
		g_string_append_len(content, data, size);
	return size < 0 ? NULL : g_string_free_to_bytes(g_steal_pointer(&content));
}
