#include "engine/capture.h"

#include <inttypes.h>

#include "engine/text.h"

enum {
	HALF = CAPTURE_CAP_BYTES / 2,
	TAIL_BYTES = 4096
};

void capture_add(struct capture *capture, const char *bytes, size_t size)
{
	if (!capture->kept)
		capture->kept = g_string_new(NULL);
	g_string_append_len(capture->kept, bytes, (gssize)size);
	capture->total_bytes += size;
	/* The middle goes in large pieces, so that the tail is seldom moved. */
	if (capture->kept->len > 2 * (size_t)CAPTURE_CAP_BYTES)
		g_string_erase(capture->kept, HALF, (gssize)(capture->kept->len - CAPTURE_CAP_BYTES));
}

void capture_clear(struct capture *capture)
{
	if (capture->kept)
		g_string_free(capture->kept, TRUE);
	*capture = (struct capture){ 0 };
}

GString *capture_render(const struct capture *capture, size_t cap_bytes)
{
	const GString *kept = capture->kept;
	if (!kept)
		return g_string_new(NULL);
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
