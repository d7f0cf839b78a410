#include "engine/model/capture.h"

#include <inttypes.h>

#include "util/text.h"

enum {
	TAIL_BYTES = 4096,
	EXCERPT_CHARACTERS = 300
};

static size_t cap_of(const struct capture *capture)
{
	return capture->cap_bytes ?: CAPTURE_CAP_BYTES;
}

static void drop_middle(struct capture *capture)
{
	size_t cap_bytes = cap_of(capture);
	g_string_erase(capture->kept, (gssize)cap_bytes / 2, (gssize)(capture->kept->len - cap_bytes));
}

void capture_add(struct capture *capture, const char *bytes, size_t size)
{
	if (!capture->kept)
		capture->kept = g_string_new(NULL);
	g_string_append_len(capture->kept, bytes, (gssize)size);
	capture->total_bytes += size;
	/* The middle is dropped in large pieces, so that the tail is seldom moved. */
	if (capture->kept->len > 2 * cap_of(capture))
		drop_middle(capture);
}

void capture_clear(struct capture *capture)
{
	if (capture->kept)
		g_string_free(capture->kept, TRUE);
	*capture = (struct capture){ 0 };
}

struct capture capture_copy(const struct capture *capture)
{
	struct capture copy = *capture;
	if (capture->kept)
		copy.kept = g_string_new_len(capture->kept->str, (gssize)capture->kept->len);
	return copy;
}

size_t capture_size(const struct capture *capture)
{
	return capture->kept ? capture->kept->len : 0;
}

void capture_shrink(struct capture *capture, size_t cap_bytes)
{
	if (capture_size(capture) <= cap_bytes)
		return;
	capture->cap_bytes = MIN(cap_of(capture), cap_bytes);
	drop_middle(capture);
	g_autoptr(GString) oversized = capture->kept;
	*capture = capture_copy(capture);
}

bool capture_is_cut(const struct capture *capture, size_t cap_bytes)
{
	return capture->total_bytes > MIN(cap_bytes, cap_of(capture));
}

GString *capture_render(const struct capture *capture, size_t cap_bytes)
{
	const GString *kept = capture->kept;
	if (!kept)
		return g_string_new(NULL);
	cap_bytes = MIN(cap_bytes, cap_of(capture));
	if (capture->total_bytes <= cap_bytes || kept->len < cap_bytes)
		return g_string_new_len(kept->str, (gssize)kept->len);

	/* The marker counts toward the cap. */
	size_t half = cap_bytes / 2 - MIN(cap_bytes / 2, 32);
	size_t head = text_whole_length(kept->str, half);
	size_t tail = half;
	for (int skipped = 0; skipped < 3 && tail > 0 && (kept->str[kept->len - tail] & 0xc0) == 0x80;
	     skipped++)
		tail--;

	GString *text = g_string_new_len(kept->str, (gssize)head);
	g_string_append_printf(text, "\n[... %" PRIu64 " bytes omitted ...]\n",
			       capture->total_bytes - head - tail);
	return g_string_append_len(text, kept->str + kept->len - tail, (gssize)tail);
}

char *capture_tail(const struct capture *capture)
{
	const GString *kept = capture->kept;
	size_t size = kept ? MIN(kept->len, TAIL_BYTES) : 0;
	return size ? g_utf8_make_valid(kept->str + kept->len - size, (gssize)size) : g_strdup("");
}

char *capture_excerpt(const struct capture *capture)
{
	g_autofree char *tail = capture_tail(capture);
	g_strstrip(g_strdelimit(tail, "\r\n", ' '));
	long length = g_utf8_strlen(tail, -1);
	return g_utf8_substring(tail, MAX(length - EXCERPT_CHARACTERS, 0), length);
}
