#include "util/json_text.h"

#include <ctype.h>
#include <limits.h>
#include <stdbool.h>
#include <string.h>

#include "base/reservation.h"

#define BOM "\xEF\xBB\xBF"

/* What Jansson 2.14 allocates for each kind of value, with malloc's overhead, on a 64-bit machine. */
enum {
	OBJECT_BYTES = 224,
	MEMBER_BYTES = 96,
	ARRAY_BYTES = 128,
	STRING_BYTES = 80,
	NUMBER_BYTES = 32,
};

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

/* Each value but the outermost follows a comma, or the bracket that opens a container that is not empty. */
static int count_values(const char *text, size_t size, long max_depth, size_t max_values, size_t *count,
			struct error *error)
{
	long depth = 0;
	bool opened = false;
	*count = 1;
	for (size_t i = 0; i < size; i++) {
		if (isspace((unsigned char)text[i]))
			continue;
		int change = depth_change(text[i]);
		*count += text[i] == ',' || (opened && change >= 0);
		opened = change > 0;
		depth += change;
		if (depth > max_depth)
			return fail(error, ERROR_INVALID,
				    "invalid JSON at byte %zu: nested more than %ld deep", i + 1, max_depth);
		if (*count > max_values)
			return fail(error, ERROR_TOO_LARGE, "the JSON is over the limit of %zu values",
				    max_values);
		if (text[i] == '"')
			i = end_of_string(text, size, i);
	}
	return 0;
}

/* Counts the values, and reserves what parsing them may take. */
static int reserve_for_parsing(const char *text, size_t size, long max_depth, size_t max_values,
			       struct reservation *parsing, struct error *error)
{
	size_t count = 0;
	if (count_values(text, size, max_depth, max_values, &count, error) < 0)
		return -1;
	return reservation_raise(parsing, size + count * (OBJECT_BYTES + MEMBER_BYTES), error);
}

json_t *json_text_load(const char *text, size_t size, size_t flags, size_t max_values, struct error *error)
{
	cleanup_reservation struct reservation parsing = { 0 };
	if (reserve_for_parsing(text, size, LONG_MAX, max_values, &parsing, error) < 0)
		return NULL;
	json_error_t cause;
	json_t *value = json_loadb(text, size, flags, &cause);
	if (!value)
		error_set(error, ERROR_INVALID, "not valid JSON at column %d: %s", cause.column, cause.text);
	return value;
}

json_t *json_text_parse(const char *text, size_t size, struct error *error)
{
	if (size >= strlen(BOM) && memcmp(text, BOM, strlen(BOM)) == 0) {
		text += strlen(BOM);
		size -= strlen(BOM);
	}
	/* jansson's limit on depth is fixed when it is built, and deeper than a door's code expects. */
	cleanup_reservation struct reservation parsing = { 0 };
	if (reserve_for_parsing(text, size, JSON_TEXT_MAX_DEPTH, JSON_TEXT_MAX_VALUES, &parsing, error) < 0)
		return NULL;
	json_error_t cause;
	json_t *value = json_loadb(text, size, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &cause);
	if (!value)
		error_set(error, ERROR_INVALID, "invalid JSON at line %d, column %d: %s", cause.line,
			  cause.column, cause.text);
	return value;
}

size_t json_footprint(const json_t *value)
{
	if (json_is_string(value))
		return STRING_BYTES + json_string_length(value);
	if (!json_is_object(value) && !json_is_array(value))
		return json_is_number(value) ? NUMBER_BYTES : 0;

	size_t bytes = json_is_object(value) ? OBJECT_BYTES : ARRAY_BYTES;
	for (size_t i = 0; i < json_array_size(value); i++)
		bytes += sizeof(json_t *) + json_footprint(json_array_get(value, i));
	const char *name;
	json_t *member;
	json_object_foreach((json_t *)value, name, member)
		bytes += MEMBER_BYTES + strlen(name) + json_footprint(member);
	return bytes;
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
