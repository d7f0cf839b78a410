/* The log's levels and format. */
#include "http_fixture.h"

#include "util/log.h"

static void events_at_the_level_become_one_line_each(void **state G_GNUC_UNUSED)
{
	struct error error;
	assert_int_equal(log_set_level("loud", &error), -1);
	assert_int_equal(log_set_level("Warning", &error), 0);

	scoped_pair int ends[2] = { -1, -1 };
	scoped_fd int saved = dup(STDERR_FILENO);
	assert_int_equal(pipe(ends), 0);
	dup2(ends[1], STDERR_FILENO);
	log_info("dropped");
	log_error("kept", log_text("text", "a\n\xff"), log_text("none", NULL), log_number("count", 3));
	dup2(saved, STDERR_FILENO);
	close_fd(&ends[1]);

	const char *text = raw_read(ends[0], NULL);
	assert_true(g_str_has_prefix(text, "{\"time\":\"2"));
	assert_string_equal(
		strchr(text, ','),
		",\"level\":\"error\",\"event\":\"kept\",\"text\":\"a\\n\\uFFFD\",\"none\":null,\"count\":3}\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(events_at_the_level_become_one_line_each) };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
