#include "engine/supply/attempt_log.h"

#include <stdarg.h>

void trail_add_attempt(struct trail *trail, const char *backend, const char *method, enum outcome outcome,
		       const char *detail)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&trail->lock);
	struct run_result draft = { .backend = backend, .attempts = trail->attempts };
	result_add_attempt(&draft, method, outcome, detail);
	trail->attempts = draft.attempts;
}

void trail_add_notice(struct trail *trail, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	g_autofree char *sentence = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&trail->lock);
	notice_add(&trail->notice, sentence);
}

void trail_tell(struct trail *trail, struct run_result *result)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&trail->lock);
	if (result->attempts)
		json_array_extend(result->attempts, trail->attempts);
	else
		result->attempts = json_incref(trail->attempts);
	notice_add(&result->notice, trail->notice);
	g_clear_pointer(&trail->attempts, json_decref);
	g_clear_pointer(&trail->notice, g_free);
}

void trail_clear(struct trail *trail)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&trail->lock);
	g_clear_pointer(&trail->attempts, json_decref);
	g_clear_pointer(&trail->notice, g_free);
}
