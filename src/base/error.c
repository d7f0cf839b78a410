#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static enum error_kind kind_of_errno(int number)
{
	switch (number) {
	case ENOENT:
		return ERROR_NOT_FOUND;
	case EEXIST:
	case ENOTEMPTY:
		return ERROR_CONFLICT;
	case EACCES:
	case EPERM:
	case EROFS:
		return ERROR_DENIED;
	case EISDIR:
	case ENOTDIR:
	case ELOOP:
	case ENAMETOOLONG:
		return ERROR_INVALID;
	case ENOSPC:
	case EDQUOT:
	case EFBIG:
		return ERROR_NO_SPACE;
	case ETIMEDOUT:
		return ERROR_TIMEOUT;
	default:
		return ERROR_INTERNAL;
	}
}

static void append_cause(struct error *error, const char *cause)
{
	size_t used = strlen(error->message);
	snprintf(error->message + used, sizeof(error->message) - used, ": %s", cause);
}

void error_set(struct error *error, enum error_kind kind, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(error->message, sizeof(error->message), format, arguments);
	va_end(arguments);
	error->kind = kind;
	error->number = 0;
}

void error_set_errno(struct error *error, const char *format, ...)
{
	int number = errno;
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(error->message, sizeof(error->message), format, arguments);
	va_end(arguments);
	append_cause(error, strerror(number));
	error->kind = kind_of_errno(number);
	error->number = number;
	errno = number;
}

void error_add_context(struct error *error, const char *format, ...)
{
	struct error cause = *error;
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(error->message, sizeof(error->message), format, arguments);
	va_end(arguments);
	append_cause(error, cause.message);
}

void error_sanitize(struct error *error)
{
	error->message[sizeof(error->message) - 1] = '\0';
	if ((unsigned)error->kind >= ERROR_KIND_COUNT)
		error->kind = ERROR_INTERNAL;
	if ((unsigned)error->number > ERRNO_MAX)
		error->number = EIO;
}
