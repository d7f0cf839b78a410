#include "engine/run/run.h"

#include <stdarg.h>

bool run_add_event(const struct run *run, json_t *event, size_t size)
{
	if (!result_add_event(run->result, event, size))
		return false;
	if (run->io->on_event)
		run->io->on_event(run->io->user, event);
	return true;
}

void run_add_hint(struct run *run, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	g_autofree char *sentence = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	g_autofree char *earlier = run->hint_prefix;
	run->hint_prefix = earlier ? g_strjoin(" ", earlier, sentence, NULL) : g_steal_pointer(&sentence);
}

const struct capture *run_stderr(const struct run *run)
{
	bool merged = run->request->merge_output || run->io->on_terminal;
	return &run->result->output[merged ? STREAM_STDOUT : STREAM_STDERR];
}
