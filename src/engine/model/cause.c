#include "engine/model/cause.h"

#include <errno.h>
#include <signal.h>

#include "util/json_text.h"

enum {
	EXIT_CANNOT_EXECUTE = 126,
	EXIT_NOT_FOUND = 127
};

static const char *const cause_names[] = {
	[CAUSE_CODE] = "code",
	[CAUSE_MISSING_MODULE] = "missing_module",
	[CAUSE_PERMISSION_OR_PATH] = "permission_or_path",
	[CAUSE_LIMIT] = "limit",
	[CAUSE_INFRASTRUCTURE] = "infrastructure",
	[CAUSE_UNKNOWN] = "unknown",
};

static enum cause cause_of_errno(json_int_t number)
{
	switch (number) {
	case EACCES:
	case EISDIR:
	case ELOOP:
	case ENAMETOOLONG:
	case ENOENT:
	case ENOTDIR:
	case EPERM:
	case EROFS:
		return CAUSE_PERMISSION_OR_PATH;
	case EDQUOT:
	case EFBIG:
	case EMFILE:
	case ENOMEM:
	case ENOSPC:
		return CAUSE_LIMIT;
	default:
		return CAUSE_CODE;
	}
}

enum {
	IMPORT_MAX_BYTES = 16 << 10
};

void cause_read_event(struct run_result *result, const json_t *event)
{
	json_t *import = json_object_get(event, "import");
	json_decref(result->missing_import);
	bool is_usable = json_is_object(import) && json_footprint(import) <= IMPORT_MAX_BYTES;
	result->missing_import = is_usable ? json_incref(import) : NULL;
	result->cause = result->missing_import
				? CAUSE_MISSING_MODULE
				: cause_of_errno(json_integer_value(json_object_get(event, "errno")));
}

/*
 * Signals that a program brings on itself. Any other was sent by a process, and the kernel does not say
 * which.
 */
static bool is_crash_signal(int signal)
{
	return signal == SIGABRT || signal == SIGBUS || signal == SIGFPE || signal == SIGILL ||
	       signal == SIGPIPE || signal == SIGSEGV || signal == SIGSYS || signal == SIGTRAP;
}

static enum cause decide_cause(const struct run_result *result)
{
	switch (result->outcome) {
	case OUTCOME_OK:
	case OUTCOME_CANCELLED:
		return CAUSE_NONE;
	case OUTCOME_UNAVAILABLE:
		return CAUSE_INFRASTRUCTURE;
	case OUTCOME_TIMEOUT:
	case OUTCOME_MEMORY:
		return CAUSE_LIMIT;
	case OUTCOME_MISSING_OUTPUT:
		return CAUSE_PERMISSION_OR_PATH;
	default:
		break;
	}
	if (result->cause)
		return result->cause;
	if (result->signal)
		return is_crash_signal(result->signal) ? CAUSE_CODE : CAUSE_UNKNOWN;
	bool did_not_run = result->exit_code == EXIT_CANNOT_EXECUTE || result->exit_code == EXIT_NOT_FOUND;
	return did_not_run ? CAUSE_PERMISSION_OR_PATH : CAUSE_CODE;
}

const char *cause_name(const struct run_result *result)
{
	return cause_names[decide_cause(result)];
}
