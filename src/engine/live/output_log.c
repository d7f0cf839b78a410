#include "engine/live/output_log.h"

#include <string.h>

enum {
	CHUNK_BYTES = 64 << 10,
	/*
	 * What a chunk counts for beyond its bytes, so that streams which take turns cannot outgrow the
	 * bound.
	 */
	CHUNK_COST_BYTES = 256,
};

static struct log_chunk *chunk_new(enum stream stream, uint64_t offset, const char *bytes, size_t size)
{
	struct log_chunk *chunk = g_new(struct log_chunk, 1);
	*chunk = (struct log_chunk){ stream, offset, g_string_new_len(bytes, (gssize)size) };
	return chunk;
}

static void chunk_free(void *pointer)
{
	struct log_chunk *chunk = pointer;
	g_string_free(chunk->bytes, TRUE);
	g_free(chunk);
}

json_t *log_chunk_to_json(const struct log_chunk *chunk)
{
	const GString *bytes = chunk->bytes;
	uint64_t next_offset = chunk->offset + bytes->len;
	json_t *object =
		json_pack("{ss sI sI so}", "stream", chunk->stream == STREAM_STDOUT ? "stdout" : "stderr",
			  "offset", (json_int_t)chunk->offset, "next_offset", (json_int_t)next_offset, "text",
			  text_to_json(bytes->str, bytes->len));
	if (!text_is_valid(bytes->str, bytes->len)) {
		g_autofree char *encoded = g_base64_encode((const guchar *)bytes->str, bytes->len);
		json_object_set_new(object, "base64", json_string_nocheck(encoded));
	}
	return object;
}

void log_page_clear(struct log_page *page)
{
	g_clear_pointer(&page->chunks, g_ptr_array_unref);
	*page = (struct log_page){ 0 };
}

static void drop_oldest(struct output_log *log)
{
	struct log_chunk *chunk = g_queue_pop_head(&log->chunks);
	log->start_offset += chunk->bytes->len;
	log->cost_bytes -= chunk->bytes->len + CHUNK_COST_BYTES;
	chunk_free(chunk);
}

static void append(struct output_log *log, enum stream stream, const char *bytes, size_t size)
{
	if (size == 0)
		return;
	struct log_chunk *last = g_queue_peek_tail(&log->chunks);
	if (last && last->stream == stream && last->bytes->len + size < CHUNK_BYTES) {
		g_string_append_len(last->bytes, bytes, (gssize)size);
	} else {
		g_queue_push_tail(&log->chunks, chunk_new(stream, log->end_offset, bytes, size));
		log->cost_bytes += CHUNK_COST_BYTES;
	}
	log->end_offset += size;
	log->cost_bytes += size;
	while (log->cost_bytes > OUTPUT_LOG_MAX_BYTES)
		drop_oldest(log);
}

void output_log_add(struct output_log *log, enum stream stream, const char *bytes, size_t size)
{
	g_autoptr(GString) joined = NULL;
	if (log->unfinished[stream].size) {
		joined =
			g_string_new_len(log->unfinished[stream].bytes, (gssize)log->unfinished[stream].size);
		bytes = g_string_append_len(joined, bytes, (gssize)size)->str;
		size = joined->len;
	}
	size_t whole = text_whole_length(bytes, size);
	if (size - whole > sizeof(log->unfinished[stream].bytes))
		whole = size;
	append(log, stream, bytes, whole);
	log->unfinished[stream].size = size - whole;
	memcpy(log->unfinished[stream].bytes, bytes + whole, size - whole);
}

void output_log_finish(struct output_log *log)
{
	for (enum stream stream = STREAM_STDOUT; stream <= STREAM_STDERR; stream++) {
		append(log, stream, log->unfinished[stream].bytes, log->unfinished[stream].size);
		log->unfinished[stream].size = 0;
	}
}

/* Followers read near the end, so the search starts there. */
static const GList *find_chunk(const struct output_log *log, uint64_t offset)
{
	const GList *link = offset < log->end_offset ? log->chunks.tail : NULL;
	while (link && ((const struct log_chunk *)link->data)->offset > offset)
		link = link->prev;
	return link;
}

void output_log_read(const struct output_log *log, uint64_t offset, size_t limit_bytes, struct log_page *page)
{
	page->chunks = g_ptr_array_new_with_free_func(chunk_free);
	page->next_offset = MAX(offset, log->start_offset);
	page->dropped_bytes = page->next_offset - offset;
	size_t room = MAX(limit_bytes, sizeof(log->unfinished[0].bytes));
	for (const GList *link = find_chunk(log, page->next_offset); link && room > 0; link = link->next) {
		const struct log_chunk *chunk = link->data;
		const char *bytes = chunk->bytes->str + (page->next_offset - chunk->offset);
		size_t left = (size_t)(chunk->offset + chunk->bytes->len - page->next_offset);
		size_t size = left <= room ? left : text_whole_length(bytes, room);
		if (size == 0 && page->chunks->len == 0)
			size = room;
		if (size > 0)
			g_ptr_array_add(page->chunks,
					chunk_new(chunk->stream, page->next_offset, bytes, size));
		page->next_offset += size;
		room = size < left ? 0 : room - size;
	}
}

void output_log_clear(struct output_log *log)
{
	g_queue_clear_full(&log->chunks, chunk_free);
}
