#include "net/json_text.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#define BOM "\xEF\xBB\xBF"

/* Where the string that opens at @start closes; @size or more if it does not. */
static size_t end_of_string(const char *text, size_t size, size_t start)
{
	size_t i = start + 1;
	while (i < size && text[i] != '"')
		i += text[i] == '\\' ? 2 : 1;
	return i;
}

static int depth_change(char c)
{
	return (c == '[' || c == '{') - (c == ']' || c == '}');
}

/* jansson's own limit is fixed when it is built, and far deeper than code that walks a value expects. */
static int check_depth(const char *text, size_t size, struct error *error)
{
	long depth = 0;
	for (size_t i = 0; i < size; i++) {
		depth += depth_change(text[i]);
		if (text[i] == '"')
			i = end_of_string(text, size, i);
		else if (depth > JSON_TEXT_MAX_DEPTH)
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

static json_t *load_scalar(const char *text, size_t size)
{
	size_t i = 0;
	while (i < size && isspace((unsigned char)text[i]))
		i++;
	if (i == size || depth_change(text[i]) != 0)
		return NULL;
	return json_loadb(text, size, JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, NULL);
}

json_t *json_text_salvage(const char *text, size_t size, const char *name)
{
	long depth = 0;
	bool follows_name = false;
	for (size_t i = 0; i < size; i++) {
		depth += depth_change(text[i]);
		if (text[i] == ':' && depth == 1 && follows_name)
			return load_scalar(text + i + 1, size - i - 1);
		if (text[i] != '"')
			continue;
		size_t end = end_of_string(text, size, i);
		follows_name = end < size && end - i - 1 == strlen(name) &&
			       memcmp(text + i + 1, name, strlen(name)) == 0;
		i = end;
	}
	return NULL;
}
