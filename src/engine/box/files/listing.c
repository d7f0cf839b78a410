/* Listing a folder, and searching beneath it by name or by content. */
#include <string.h>

#include "engine/box/files/internal.h"

/*
 * The cap on a listing's paths and lines. When those are long, the number of entries alone is a poor bound.
 */
enum {
	LISTING_MAX_BYTES = 16 << 20
};

/* The memory that an entry takes as a JSON object, apart from its path and line. */
enum {
	ENTRY_JSON_BYTES = 2048
};

static int compare_entries(const void *one, const void *other)
{
	const struct file_entry *a = one;
	const struct file_entry *b = other;
	int order = strcmp(a->path, b->path);
	return order ? order : (a->line > b->line) - (a->line < b->line);
}

static void add_entry(struct file_listing *listing, const char *folder,
		      const struct received_record *received)
{
	g_autofree char *path = g_build_filename(folder, received->path, NULL);
	struct file_entry entry;
	file_entry_fill(&entry, path, &received->record.info, received->detail);
	entry.line = received->record.line;
	entry.text = entry.line ? g_strdup(received->detail) : NULL;
	g_array_append_val(listing->entries, entry);
}

static int receive_entries(int channel_fd, const struct file_request *request, struct file_listing *listing,
			   struct error *error)
{
	g_autofree struct file_chunk *chunk = g_new(struct file_chunk, 1);
	for (size_t total_bytes = 0; !listing->truncated;) {
		struct received_record received;
		struct file_reply reply;
		ssize_t size = box_read_entry(channel_fd, chunk, &received, &reply, error);
		if (size <= 0) {
			listing->truncated = size == 0 && reply.truncated;
			listing->unreadable = size == 0 ? reply.unreadable : 0;
			return (int)size;
		}
		total_bytes += (size_t)size + strlen(request->path);
		listing->truncated =
			listing->entries->len == request->limit || total_bytes > LISTING_MAX_BYTES;
		size_t needed_bytes = 3 * total_bytes + (size_t)listing->entries->len * ENTRY_JSON_BYTES;
		if (reservation_raise(&listing->memory, needed_bytes, error) < 0)
			return -1;
		if (!listing->truncated)
			add_entry(listing, request->path, &received);
	}
	return 0;
}

int files_list(const struct box_view *view, const char *path, const struct file_query *query,
	       struct file_listing *listing, struct error *error)
{
	struct file_request request = {
		.op = FILE_LIST,
		.flags = query->ignore_case ? FILE_IGNORE_CASE : 0,
		.depth = query->depth,
		.limit = query->limit ? MIN(query->limit, FILES_MAX_ENTRIES) : FILES_DEFAULT_ENTRIES,
	};
	if (query->text && strchr(query->text, '\n'))
		return fail(error, ERROR_INVALID,
			    "`text` is looked for line by line, so it cannot hold a newline");
	if (file_request_set(request.glob, sizeof(request.glob), query->glob, error) < 0 ||
	    file_request_set(request.text, sizeof(request.text), query->text, error) < 0)
		return -1;
	struct file_reply reply;
	cleanup_fd int channel_fd = files_send_request(view, path, &request, &reply, error);
	if (channel_fd < 0)
		return -1;

	listing->entries = g_array_new(FALSE, FALSE, sizeof(struct file_entry));
	g_array_set_clear_func(listing->entries, (GDestroyNotify)file_entry_clear);
	if (receive_entries(channel_fd, &request, listing, error) < 0)
		return -1;
	g_array_sort(listing->entries, compare_entries);
	return 0;
}

void file_listing_clear(struct file_listing *listing)
{
	g_clear_pointer(&listing->entries, g_array_unref);
	listing->truncated = false;
	listing->unreadable = 0;
	reservation_release(&listing->memory);
}

json_t *file_listing_to_json(const struct file_listing *listing)
{
	json_t *items = json_array();
	for (unsigned i = 0; i < listing->entries->len; i++)
		json_array_append_new(
			items, file_entry_to_json(&g_array_index(listing->entries, struct file_entry, i)));
	return json_pack("{so sb sI}", "items", items, "truncated", listing->truncated, "unreadable",
			 (json_int_t)listing->unreadable);
}
