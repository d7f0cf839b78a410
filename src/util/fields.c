#include "util/fields.h"

#include <stdint.h>
#include <string.h>

enum {
	MAX_LABELS = 64,
	MAX_LABEL_BYTES = 1024
};

/* The kernel's limit on one argument or variable. */
enum {
	MAX_STRING_BYTES = (128 << 10) - 1
};

static int must_be(const struct field *field, const char *what, struct error *error)
{
	return fail(error, ERROR_INVALID, "`%s` must be %s", field->name, what);
}

bool is_short_string(const json_t *value)
{
	return json_is_string(value) && strlen(json_string_value(value)) == json_string_length(value) &&
	       json_string_length(value) <= MAX_STRING_BYTES;
}

int read_boolean(const struct field *field, json_t *value, void *target, struct error *error)
{
	if (!json_is_boolean(value))
		return must_be(field, "true or false", error);
	*(bool *)target = json_is_true(value);
	return 0;
}

int read_string(const struct field *field, json_t *value, void *target, struct error *error)
{
	if (!is_short_string(value))
		return must_be(field, "a string of under 128 KiB, without NUL", error);
	g_free(*(char **)target);
	*(char **)target = g_strdup(json_string_value(value));
	return 0;
}

int read_strings(const struct field *field, json_t *value, void *target, struct error *error)
{
	g_auto(GStrv) strings = g_new0(char *, json_array_size(value) + 1);
	bool valid = json_is_array(value);
	for (size_t i = 0; valid && i < json_array_size(value); i++) {
		valid = is_short_string(json_array_get(value, i));
		strings[i] = g_strdup(json_string_value(json_array_get(value, i)));
	}
	if (!valid)
		return must_be(field, "an array of strings, each of under 128 KiB, without NUL", error);
	g_strfreev(*(char ***)target);
	*(char ***)target = g_steal_pointer(&strings);
	return 0;
}

static int store_bytes(void *target, GBytes *bytes)
{
	g_bytes_unref(*(GBytes **)target);
	*(GBytes **)target = bytes;
	return 0;
}

int read_text(const struct field *field, json_t *value, void *target, struct error *error)
{
	if (!json_is_string(value))
		return must_be(field, "a string", error);
	return store_bytes(target,
			   g_bytes_new_with_free_func(json_string_value(value), json_string_length(value),
						      (GDestroyNotify)json_decref, json_incref(value)));
}

/* GLib's decoder skips bytes that are not base64, so a damaged file would be stored without an error. */
static bool is_base64(const json_t *value)
{
	const char *text = json_string_value(value);
	size_t digits = 0;
	size_t padding = 0;
	for (size_t i = 0; i < json_string_length(value); i++) {
		if (text[i] == '=')
			padding++;
		else if (!padding && (g_ascii_isalnum(text[i]) || text[i] == '+' || text[i] == '/'))
			digits++;
		else if (!g_ascii_isspace(text[i]))
			return false;
	}
	return text && padding <= 2 && (digits + padding) % 4 == 0;
}

int read_content(const struct field *field, json_t *value, void *target, struct error *error)
{
	if (json_is_string(value))
		return read_text(field, value, target, error);
	const json_t *encoded = json_object_get(value, "base64");
	if (json_object_size(value) != 1 || !is_base64(encoded))
		return must_be(field, "a string, or {\"base64\": …} with padded base64", error);
	size_t size = 0;
	unsigned char *bytes = g_base64_decode(json_string_value(encoded), &size);
	return store_bytes(target, g_bytes_new_take(bytes, size));
}

int read_variables(const struct field *field, json_t *value, void *target, struct error *error)
{
	if (!json_is_object(value) || json_object_size(value) > 4096)
		return must_be(field, "an object of at most 4096 strings", error);
	const char *name;
	json_t *text;
	json_object_foreach(value, name, text) {
		if (!name[0] || strchr(name, '='))
			return fail(error, ERROR_INVALID,
				    "`%s` has a name that is empty or holds \"=\": \"%.64s\"", field->name,
				    name);
		if (!is_short_string(text) || strlen(name) + 1 + json_string_length(text) > MAX_STRING_BYTES)
			return fail(error, ERROR_INVALID,
				    "`%s.%.64s` must be a string of under 128 KiB, without NUL", field->name,
				    name);
		*(char ***)target = g_environ_setenv(*(char ***)target, name, json_string_value(text), TRUE);
	}
	return 0;
}

int read_labels(const struct field *field, json_t *value, void *target, struct error *error)
{
	bool valid = json_is_object(value) && json_object_size(value) <= MAX_LABELS;
	const char *name;
	json_t *text;
	json_object_foreach(value, name, text)
		valid = valid && is_short_string(text) &&
			strlen(name) + json_string_length(text) <= MAX_LABEL_BYTES;
	if (!valid)
		return must_be(field, "an object of at most 64 strings, each at most 1 KiB with its name",
			       error);
	return read_json(field, value, target, error);
}

int read_json(const struct field *field, json_t *value, void *target, struct error *error)
{
	(void)field;
	(void)error;
	json_decref(*(json_t **)target);
	*(json_t **)target = json_incref(value);
	return 0;
}

static int read_number(const struct field *field, const json_t *value, bool whole, double *number,
		       struct error *error)
{
	*number = json_number_value(value);
	if (!json_is_number(value) || *number < field->least || *number > field->most ||
	    (whole && *number != (double)(int64_t)*number))
		return fail(error, ERROR_INVALID, "`%s` must be a %snumber from %.10g to %.10g", field->name,
			    whole ? "whole " : "", field->least, field->most);
	return 0;
}

int read_count(const struct field *field, json_t *value, void *target, struct error *error)
{
	double number;
	if (read_number(field, value, true, &number, error) < 0)
		return -1;
	*(uint32_t *)target = (uint32_t)number;
	return 0;
}

int read_megabytes(const struct field *field, json_t *value, void *target, struct error *error)
{
	double number;
	if (read_number(field, value, false, &number, error) < 0)
		return -1;
	*(uint64_t *)target = (uint64_t)(number * (1 << 20));
	return 0;
}

int read_thousandths(const struct field *field, json_t *value, void *target, struct error *error)
{
	double number;
	if (read_number(field, value, false, &number, error) < 0)
		return -1;
	*(uint32_t *)target = (uint32_t)(number * 1000 + 0.001);
	return 0;
}

int read_seconds(const struct field *field, json_t *value, void *target, struct error *error)
{
	double number;
	if (read_number(field, value, false, &number, error) < 0)
		return -1;
	/* A tiny timeout must not round down to 0, which means no timeout. */
	*(int64_t *)target = number > 0 ? MAX((int64_t)(number * 1000 + 0.999), 1) : 0;
	return 0;
}

static int read_field(const char *name, json_t *value, const struct field_set *sets, size_t set_count,
		      struct error *error)
{
	for (const struct field_set *set = sets; set < sets + set_count; set++)
		for (const struct field *field = set->fields; field->name; field++)
			if (strcmp(field->name, name) == 0)
				return json_is_null(value)
					       ? 0
					       : field->read(field, value, (char *)set->base + field->offset,
							     error);
	return fail(error, ERROR_INVALID, "unknown field `%.64s`", name);
}

int fields_read(json_t *object, const struct field_set *sets, size_t set_count, struct error *error)
{
	if (!json_is_object(object))
		return fail(error, ERROR_INVALID, "the request must be a JSON object");
	const char *name;
	json_t *value;
	json_object_foreach(object, name, value)
		if (read_field(name, value, sets, set_count, error) < 0)
			return -1;
	return 0;
}
