#include "util/log.h"

#include <errno.h>
#include <glib.h>
#include <jansson.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

enum {
	READER_TIMEOUT_MS = 250
};

static const char *const level_names[] = { "debug", "info", "warning", "error", "off" };
static _Atomic enum log_level threshold = LOG_LEVEL_INFO;

int log_set_level(const char *name, struct error *error)
{
	for (size_t level = 0; level < G_N_ELEMENTS(level_names); level++) {
		if (g_ascii_strcasecmp(name, level_names[level]) == 0) {
			threshold = level;
			return 0;
		}
	}
	return fail(error, ERROR_INVALID, "unknown log level '%s': use debug, info, warning, error or off",
		    name);
}

static json_t *timestamp(void)
{
	struct timespec now;
	struct tm parts;
	char seconds[32];
	clock_gettime(CLOCK_REALTIME, &now);
	strftime(seconds, sizeof(seconds), "%FT%T", gmtime_r(&now.tv_sec, &parts));
	return json_sprintf("%s.%03ldZ", seconds, now.tv_nsec / 1000000);
}

static json_t *field_value(const struct log_field *field)
{
	if (field->type == LOG_FIELD_NUMBER)
		return json_integer(field->number);
	if (!field->text)
		return json_null();
	g_autofree char *valid = g_utf8_make_valid(field->text, -1);
	return json_string(valid);
}

static void write_line(enum log_level level, const char *event, const struct log_field *fields)
{
	json_auto_t *entry =
		json_pack("{s:o,s:s,s:s}", "time", timestamp(), "level", level_names[level], "event", event);
	for (; fields->name; fields++)
		json_object_set_new(entry, fields->name, field_value(fields));

	/* ASCII only, so that no text from outside can control a terminal or split a line. */
	g_autofree char *line = json_dumps(entry, JSON_COMPACT | JSON_ENSURE_ASCII);
	if (!line)
		return;
	size_t length = strlen(line);
	line[length] = '\n';
	fwrite(line, 1, length + 1, stderr);
}

/*
 * Never blocks the server on a full stderr: after one short wait, lines are dropped and counted until there
 * is room again.
 */
static void write_or_drop(enum log_level level, const char *event, const struct log_field *fields)
{
	static int64_t dropped;
	struct pollfd output = { .fd = STDERR_FILENO, .events = POLLOUT };
	flockfile(stderr);
	if (poll(&output, 1, dropped ? 0 : READER_TIMEOUT_MS) == 0) {
		dropped++;
	} else {
		write_line(level, event, fields);
		if (dropped && poll(&output, 1, 0) > 0) {
			write_line(LOG_LEVEL_WARNING, "log_dropped",
				   (struct log_field[]){ log_number("lines", dropped), { 0 } });
			dropped = 0;
		}
	}
	funlockfile(stderr);
}

void log_write(enum log_level level, const char *event, const struct log_field *fields)
{
	int number = errno;
	if (level >= threshold)
		write_or_drop(level, event, fields);
	errno = number;
}
