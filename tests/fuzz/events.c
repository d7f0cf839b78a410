/* What a driver writes, which user code can forge: lines of events, and output. */
#include <fcntl.h>
#include <string.h>

#include "api/daytona/daytona.h"
#include "base/io.h"
#include "engine/interpreter/driver.h"
#include "fuzz.h"

static GString *transcribe_run(struct cutter cutter, const void *context G_GNUC_UNUSED)
{
	cleanup_pair int ends[2] = { -1, -1 };
	g_assert_no_errno(pipe2(ends, O_CLOEXEC | O_NONBLOCK));
	struct driver driver = { .socket_fd = ends[0], .received = g_string_new(NULL) };
	cleanup_result struct run_result result = { .outcome = OUTCOME_ERROR, .exit_code = 1 };
	size_t size;
	for (struct input piece; (piece = cutter_next(&cutter)).size > 0;) {
		capture_add(&result.output[STREAM_STDOUT], piece.data, piece.size);
		g_assert_no_errno(write_all(ends[1], piece.data, piece.size));
		g_assert_true(driver_receive(&driver));
		for (json_t *event; (event = driver_next_event(&driver, &size)); json_decref(event))
			result_add_event(&result, event, size);
		g_assert_null(memchr(driver.received->str, '\n', driver.received->len));
	}
	g_string_free(driver.received, TRUE);

	/* No event can change the outcome that the engine decided. */
	g_assert_true(result.outcome == OUTCOME_ERROR && result.exit_code == 1 && !result.limit);
	assert_sound_json(daytona_charts(result.charts));
	json_t *object = run_result_to_json_within(&result, 100);
	g_assert_true(json_is_array(json_object_get(object, "charts")));
	GString *transcript = json_to_line(object);
	assert_sound_json(object);
	return transcript;
}

static void check_text(struct input input)
{
	json_t *text = text_to_json(input.data, input.size);
	if (text_is_valid(input.data, input.size))
		g_assert_cmpmem(json_string_value(text), json_string_length(text), input.data, input.size);

	/* Text that is passed on as it comes reads as it would whole. */
	g_autoptr(GString) held = g_string_new(NULL);
	g_autoptr(GString) passed = g_string_new(NULL);
	struct cutter cutter = cutter_pieces(input);
	for (bool last = false; !last;) {
		struct input piece = cutter_next(&cutter);
		last = piece.size == 0;
		g_string_append_len(held, piece.data, (gssize)piece.size);
		size_t ready = last ? held->len : text_whole_length(held->str, held->len);
		g_autoptr(json_t) part = text_to_json(held->str, ready);
		g_string_append_len(passed, json_string_value(part), (gssize)json_string_length(part));
		g_string_erase(held, 0, (gssize)ready);
	}
	g_assert_cmpmem(json_string_value(text), json_string_length(text), passed->str, passed->len);
	assert_sound_json(text);
}

void fuzz_one(struct input input)
{
	g_string_free(transcribe_however_cut(transcribe_run, input, NULL), TRUE);
	check_text(input);
}
