#include "net/json_text.h"

#include <stdbool.h>
#include <string.h>

#define BOM "\xEF\xBB\xBF"

/* jansson's own limit is fixed when it is built, and far deeper than code that walks a value expects. */
static int check_depth(const char *text, size_t size, struct error *error)
{
	long depth = 0;
	bool in_string = false;
	for (size_t i = 0; i < size; i++) {
		char c = text[i];
		if (c == '"')
			in_string = !in_string;
		else if (in_string)
			i += c == '\\';
		else if (c == ']' || c == '}')
			depth--;
		else if ((c == '[' || c == '{') && ++depth > JSON_TEXT_MAX_DEPTH)
			return fail(error, ERROR_INVALID,
				    "invalid JSON at byte %zu: nested more than %d deep", i + 1,
				    JSON_TEXT_MAX_DEPTH);
	}
	return 0;
}

json_t *json_text_parse(const char *text, size_t size, struct error *error)
{
	if (size >= strlen(BOM) && memcmp(text, BOM, strlen(BOM)) == 0) {
		text += strlen(BOM);
		size -= strlen(BOM);
	}
	if (check_depth(text, size, error) < 0)
		return NULL;

	json_error_t cause;
	json_t *value = json_loadb(text, size, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &cause);
	if (!value)
		error_set(error, ERROR_INVALID, "invalid JSON at line %d, column %d: %s", cause.line,
			  cause.column, cause.text);
	return value;
}
