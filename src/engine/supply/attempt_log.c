#include "engine/supply/attempt_log.h"

#include <stdarg.h>

void attempt_log_add(struct attempt_log *log, const char *backend, const char *method, enum outcome outcome,
		     const char *detail)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&log->lock);
	struct run_result holder = { .backend = backend, .attempts = log->attempts };
	result_add_attempt(&holder, method, outcome, detail);
	log->attempts = holder.attempts;
}

void attempt_log_add_notice(struct attempt_log *log, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	g_autofree char *sentence = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&log->lock);
	notice_add(&log->notice, sentence);
}

void attempt_log_move_to(struct attempt_log *log, struct run_result *result)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&log->lock);
	if (result->attempts)
		json_array_extend(result->attempts, log->attempts);
	else
		result->attempts = json_incref(log->attempts);
	notice_add(&result->notice, log->notice);
	g_clear_pointer(&log->attempts, json_decref);
	g_clear_pointer(&log->notice, g_free);
}

void attempt_log_clear(struct attempt_log *log)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&log->lock);
	g_clear_pointer(&log->attempts, json_decref);
	g_clear_pointer(&log->notice, g_free);
}
