/*
 * The log: one JSON object a line on stderr, with "time", "level" and "event" first. Any thread may call.
 *
 *	log_info("request", log_text("route", pattern), log_number("status", 200));
 */
#pragma once

#include <stdint.h>

#include "base/error.h"

enum log_level {
	LOG_LEVEL_DEBUG,
	LOG_LEVEL_INFO, /* the threshold at start */
	LOG_LEVEL_WARNING,
	LOG_LEVEL_ERROR,
	LOG_LEVEL_OFF,
};

struct log_field {
	const char *name;
	enum {
		LOG_FIELD_TEXT,
		LOG_FIELD_NUMBER
	} type;
	const char *text; /* any bytes; NULL is written as null */
	int64_t number;
};

/* Drops events below "debug", "info", "warning" or "error", or all for "off". Returns 0 or -1. */
int log_set_level(const char *name, struct error *error);

/* @fields ends with a NULL name. errno is preserved. */
void log_write(enum log_level level, const char *event, const struct log_field *fields);

#define log_text(key, value) ((struct log_field){ .name = (key), .type = LOG_FIELD_TEXT, .text = (value) })
#define log_number(key, value)                                                                               \
	((struct log_field){ .name = (key), .type = LOG_FIELD_NUMBER, .number = (value) })

#define log_at(level, event, ...)                                                                            \
	log_write((level), (event), (struct log_field[]){ __VA_ARGS__ __VA_OPT__(, ){ 0 } })
#define log_debug(...) log_at(LOG_LEVEL_DEBUG, __VA_ARGS__)
#define log_info(...) log_at(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warning(...) log_at(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_error(...) log_at(LOG_LEVEL_ERROR, __VA_ARGS__)
