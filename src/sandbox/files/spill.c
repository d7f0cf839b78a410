#include "sandbox/files/spill.h"

#include <inttypes.h>

#include "engine/box/files/files.h"

#define FOLDER "/tmp/sandlot-output"

/*
 * Deletes the oldest files to make room for one more, and returns a path for it. Files are named by the time,
 * so a listing has the oldest first.
 */
static char *prune_and_name_file(const struct box_view *view, const char *extension)
{
	struct error error;
	cleanup_file_listing struct file_listing listing = { 0 };
	if (files_list(view, FOLDER, &(struct file_query){ .depth = 1 }, &listing, &error) == 0)
		for (unsigned i = 0; i + SPILL_FILES_KEPT <= listing.entries->len; i++)
			files_remove(view, g_array_index(listing.entries, struct file_entry, i).path, false,
				     &error);
	return g_strdup_printf(FOLDER "/%" PRIx64 ".%s", (uint64_t)g_get_real_time(), extension);
}

/* After a failure to save: the stream then has no path. */
static void abandon_file(struct spilled_stream *stream)
{
	g_clear_pointer(&stream->upload, upload_free);
	g_clear_pointer(&stream->path, g_free);
}

static void write_to_file(struct spilled_stream *stream, const char *bytes, size_t size)
{
	struct error error;
	if (!stream->upload || upload_write(stream->upload, bytes, size, &error) < 0)
		abandon_file(stream);
}

void spill_add(struct spill *spill, enum stream stream, const char *bytes, size_t size)
{
	struct spilled_stream *spilled = &spill->streams[stream];
	bool begun = spilled->size > spill->threshold_bytes;
	size = MIN(size, SPILL_MAX_BYTES - spilled->size);
	spilled->size += size;
	if (size == 0)
		return;
	if (begun) {
		write_to_file(spilled, bytes, size);
		return;
	}
	spilled->head = g_string_append_len(spilled->head ?: g_string_new(NULL), bytes, (gssize)size);
	if (spilled->size <= spill->threshold_bytes)
		return;
	struct error error;
	spilled->path = prune_and_name_file(&spill->use->view, stream == STREAM_STDOUT ? "stdout" : "stderr");
	spilled->upload = upload_begin(&spill->use->view, spilled->path, FILES_DEFAULT_MODE, -1, &error);
	write_to_file(spilled, spilled->head->str, spilled->head->len);
}

void spill_finish(struct spill *spill)
{
	struct error error;
	for (struct spilled_stream *stream = spill->streams; stream < spill->streams + 2; stream++) {
		if (stream->upload && upload_commit(stream->upload, NULL, &error) < 0)
			abandon_file(stream);
		g_clear_pointer(&stream->upload, upload_free);
	}
}

void spill_clear(struct spill *spill)
{
	for (struct spilled_stream *stream = spill->streams; stream < spill->streams + 2; stream++) {
		abandon_file(stream);
		if (stream->head)
			g_string_free(stream->head, TRUE);
	}
}

char *spill_save(const struct sandbox_use *use, const char *extension, GBytes *content)
{
	struct error error;
	g_autofree char *path = prune_and_name_file(&use->view, extension);
	return files_write(&use->view, path, FILES_DEFAULT_MODE, content, NULL, &error) < 0
		       ? NULL
		       : g_steal_pointer(&path);
}
