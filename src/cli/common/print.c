#include "cli/common/print.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/io.h"
#include "cli/common/command.h"

char *printable(const char *text)
{
	g_autofree char *valid = g_utf8_make_valid(text, -1);
	GString *line = g_string_new(NULL);
	for (const char *next = valid; *next; next = g_utf8_next_char(next)) {
		gunichar character = g_utf8_get_char(next);
		if (g_unichar_iscntrl(character))
			g_string_append_printf(line, "\\x%02x", character);
		else
			g_string_append_unichar(line, character);
	}
	return g_string_free(line, FALSE);
}

void say(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	g_autofree char *message = g_strdup_vprintf(format, arguments);
	va_end(arguments);

	g_autofree char *line = printable(message);
	fprintf(stderr, "sandlot: %s\n", line);
}

noreturn void die_by(int number)
{
	sigset_t only;
	sigemptyset(&only);
	sigaddset(&only, number);
	signal(number, SIG_DFL);
	pthread_sigmask(SIG_UNBLOCK, &only, NULL);
	raise(number);
	_exit(EXIT_BY_SIGNAL + number);
}

void print_error_bytes(const char *bytes, size_t size)
{
	if (write_all(STDERR_FILENO, bytes, size) < 0 && errno == EPIPE)
		die_by(SIGPIPE);
}

int print_bytes(const char *bytes, size_t size, struct error *error)
{
	if (write_all(STDOUT_FILENO, bytes, size) == 0)
		return 0;
	if (errno == EPIPE)
		die_by(SIGPIPE);
	return fail_errno(error, "write to stdout");
}
