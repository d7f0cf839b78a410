/*
 * An error is a kind, for programs, and a sentence, for people. It lives on the caller's stack, so it can be
 * set between fork and exec and sent whole in a frame. `return fail(…)` sets one and returns -1.
 */
#pragma once

enum error_kind {
	ERROR_INTERNAL,    /* a fault of ours or of the host */
	ERROR_INVALID,     /* the request is wrong */
	ERROR_NOT_FOUND,   /* it names something that does not exist */
	ERROR_CONFLICT,    /* the name is taken, or the object is in the wrong state */
	ERROR_DENIED,      /* not permitted */
	ERROR_TOO_LARGE,   /* past a stated limit */
	ERROR_BUSY,        /* no capacity now; worth a retry */
	ERROR_NO_SPACE,    /* a disk or a quota is full */
	ERROR_UNAVAILABLE, /* a sandbox or a back end is gone or cannot be built */
	ERROR_TIMEOUT,
	ERROR_CANCELLED,
	ERROR_KIND_COUNT,
};

enum {
	ERRNO_MAX = 255
};

struct error {
	enum error_kind kind;
	int number; /* the errno behind it, or 0 */
	char message[768];
};

#define printf_like(format_index) __attribute__((format(printf, (format_index), (format_index) + 1)))

void error_set(struct error *error, enum error_kind kind, const char *format, ...) printf_like(3);
void error_set_errno(struct error *error, const char *format, ...) printf_like(2);
void error_add_context(struct error *error, const char *format, ...) printf_like(2);

/*
 * Makes an error that came from another process safe to use: ends its message, and bounds its kind and errno.
 */
void error_sanitize(struct error *error);

/* The `fail` family are macros, so that compilers and analysers see the -1. */
static inline int error_returned(void)
{
	return -1;
}

#define fail(error, kind, ...) (error_set((error), (kind), __VA_ARGS__), error_returned())

/* "ACTION: strerror(errno)", with the kind that errno suggests. errno is preserved. */
#define fail_errno(error, ...) (error_set_errno((error), __VA_ARGS__), error_returned())

/* Puts "CONTEXT: " before the message already set. */
#define fail_context(error, ...) (error_add_context((error), __VA_ARGS__), error_returned())
