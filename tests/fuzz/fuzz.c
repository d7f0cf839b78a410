#include "fuzz.h"

#include <signal.h>
#include <string.h>

enum {
	MAX_PIECES = 64
};

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerInitialize(int *argc G_GNUC_UNUSED, char ***argv G_GNUC_UNUSED)
{
	/* GLib only complains of a bad argument, and carries on. */
	g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
	signal(SIGPIPE, SIG_IGN);
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	fuzz_one((struct input){ (const char *)data, size });
	return 0;
}

struct input take_bytes(struct input *input, size_t most)
{
	struct input taken = { input->data, MIN(most, input->size) };
	input->data += taken.size;
	input->size -= taken.size;
	return taken;
}

uint8_t take_byte(struct input *input)
{
	struct input taken = take_bytes(input, 1);
	return taken.size ? (uint8_t)taken.data[0] : 0;
}

char *take_line(struct input *input)
{
	const char *end = memchr(input->data, '\n', input->size);
	struct input line = take_bytes(input, end ? (size_t)(end - input->data) : input->size);
	take_byte(input);
	return g_strndup(line.data, line.size);
}

struct cutter cutter_whole(struct input input)
{
	return (struct cutter){ input };
}

__attribute__((no_sanitize("coverage"))) struct cutter cutter_pieces(struct input input)
{
	uint32_t hash = 0;
	for (size_t i = 0; i < input.size; i++)
		hash = hash * 31 + (uint8_t)input.data[i];
	return (struct cutter){ input, hash | 1 };
}

struct input cutter_next(struct cutter *cutter)
{
	if (!cutter->state || ++cutter->pieces == MAX_PIECES)
		return take_bytes(&cutter->rest, SIZE_MAX);
	cutter->state = (cutter->state * 1664525 + 1013904223) | 1;
	/* Half are a single byte. */
	unsigned draw = cutter->state >> 16;
	return take_bytes(&cutter->rest, draw & 1 ? 1 : 1 + draw / 2 % (8 + cutter->rest.size / 8));
}

GString *transcribe_however_cut(transcriber *transcribe, struct input input, const void *context)
{
	GString *whole = transcribe(cutter_whole(input), context);
	g_autoptr(GString) cut = transcribe(cutter_pieces(input), context);
	g_assert_cmpmem(whole->str, whole->len, cut->str, cut->len);
	return whole;
}

void transcript_add(GString *transcript, const void *data, size_t size)
{
	g_string_append_printf(transcript, "%zu:", size);
	g_string_append_len(transcript, data, (gssize)size);
}

void assert_sound_error(const struct error *error)
{
	g_assert_cmpuint(error->kind, <, ERROR_KIND_COUNT);
	g_assert_cmpuint((unsigned)error->number, <=, ERRNO_MAX);
	g_assert_nonnull(memchr(error->message, '\0', sizeof(error->message)));
}

void assert_sound_json(json_t *value)
{
	cleanup_free char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
	g_assert_nonnull(text);
	g_autoptr(json_t) again = json_loads(text, JSON_ALLOW_NUL | JSON_DECODE_ANY, NULL);
	g_assert_true(json_equal(value, again));
	json_decref(value);
}
