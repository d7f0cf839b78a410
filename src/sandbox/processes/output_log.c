#include "sandbox/processes/output_log.h"

#include <string.h>

enum {
	/* With its NUL it fills a GString, which doubles. */
	CHUNK_BYTES = (64 << 10) - 1,
	/*
	 * What a chunk is charged beyond its bytes, so that many tiny chunks, from streams that alternate,
	 * cannot outgrow the limit.
	 */
	CHUNK_COST_BYTES = 256,
	SMALL_LOG_CHUNKS = 8,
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

void log_page_mark_gap(struct log_page *page, const char *line_end)
{
	if (page->dropped_bytes == 0)
		return;
	g_autofree char *line = g_strdup_printf("[… %" G_GUINT64_FORMAT " bytes left out …]%s",
						page->dropped_bytes, line_end);
	g_ptr_array_insert(page->chunks, 0, chunk_new(STREAM_STDOUT, 0, line, strlen(line)));
}

void log_page_clear(struct log_page *page)
{
	g_clear_pointer(&page->chunks, g_ptr_array_unref);
	*page = (struct log_page){ 0 };
}

/* Drops @size bytes, which are all in the first chunk. */
static void drop_start(struct output_log *log, size_t size)
{
	struct log_chunk *chunk = g_queue_pop_head(&log->chunks);
	log->start_offset += size;
	log->cost_bytes -= size;
	if (size < chunk->bytes->len)
		g_queue_push_head(&log->chunks,
				  chunk_new(chunk->stream, log->start_offset, chunk->bytes->str + size,
					    chunk->bytes->len - size));
	else
		log->cost_bytes -= CHUNK_COST_BYTES;
	chunk_free(chunk);
}

void output_log_trim(struct output_log *log, size_t limit_bytes, uint64_t keep_offset)
{
	while (log->cost_bytes > limit_bytes) {
		struct log_chunk *chunk = g_queue_peek_head(&log->chunks);
		if (chunk->offset + chunk->bytes->len > keep_offset)
			return;
		size_t dropped = chunk->bytes->len;
		/* Only a small log is worth cutting inside a chunk. */
		if (limit_bytes < (size_t)SMALL_LOG_CHUNKS * CHUNK_BYTES)
			dropped = MIN(dropped, log->cost_bytes - limit_bytes);
		while ((chunk->bytes->str[dropped] & 0xc0) == 0x80)
			dropped++;
		drop_start(log, dropped);
	}
}

/* How much of @bytes goes into a chunk that has @room left, without splitting a character. */
static size_t part_that_fits(const char *bytes, size_t size, size_t room)
{
	return size <= room ? size : text_whole_length(bytes, room);
}

static void append(struct output_log *log, enum stream stream, const char *bytes, size_t size)
{
	for (size_t part; size > 0; bytes += part, size -= part) {
		struct log_chunk *last = g_queue_peek_tail(&log->chunks);
		bool continues = last && last->stream == stream;
		part = continues ? part_that_fits(bytes, size, CHUNK_BYTES - last->bytes->len) : 0;
		if (part > 0) {
			g_string_append_len(last->bytes, bytes, (gssize)part);
		} else {
			part = part_that_fits(bytes, size, CHUNK_BYTES);
			g_queue_push_tail(&log->chunks, chunk_new(stream, log->end_offset, bytes, part));
			log->cost_bytes += CHUNK_COST_BYTES;
		}
		log->end_offset += part;
		log->cost_bytes += part;
	}
	output_log_trim(log, OUTPUT_LOG_MAX_BYTES, UINT64_MAX);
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
	page->offset = offset;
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
