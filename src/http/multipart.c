#include "http/multipart.h"

#include <string.h>

enum {
	MAX_BOUNDARY_BYTES = 256 /* the standard's limit is 70, which some clients pass */
};

struct multipart {
	multipart_source *source;
	void *context;
	char *delimiter; /* CR LF, two hyphens, the boundary */
	GString *buffer;
	size_t used; /* bytes at the buffer's start that have been dealt with */
	bool in_part, ended;
	char *name, *filename;
};

/* Header parameters */

/*
 * Reads a token or a quoted string. Some clients escape a quote or a backslash with a backslash, and others
 * send a backslash as it is, so it counts as an escape only before those two.
 */
static char *parse_value(const char **cursor)
{
	const char *at = *cursor;
	if (*at != '"') {
		*cursor += strcspn(at, ";");
		return g_strstrip(g_strndup(at, *cursor - at));
	}
	g_autoptr(GString) value = g_string_new(NULL);
	for (at++; *at != '"'; at++) {
		if (!*at)
			return NULL;
		if (at[0] == '\\' && (at[1] == '\\' || (at[1] == '"' && strchr(at + 2, '"'))))
			at++;
		g_string_append_c(value, *at);
	}
	*cursor = at + 1;
	return g_string_free(g_steal_pointer(&value), FALSE);
}

/* The parameter @wanted of a header such as `form-data; name="a"`, which the caller frees; or NULL. */
static char *find_parameter(const char *header, const char *wanted)
{
	for (const char *at = strchr(header, ';'); at; at = strchr(at, ';')) {
		size_t length = strcspn(++at, "=;");
		g_autofree char *name = g_strstrip(g_strndup(at, length));
		at += length;
		if (*at != '=')
			continue;
		at += 1 + strspn(at + 1, " \t");
		g_autofree char *value = parse_value(&at);
		if (!value || g_ascii_strcasecmp(name, wanted) == 0)
			return g_steal_pointer(&value);
	}
	return NULL;
}

/* As find_parameter(), undoing the three escapes of HTML's forms, and preferring RFC 8187's `wanted*`. */
static char *find_form_parameter(const char *header, const char *wanted)
{
	g_autofree char *starred = g_strconcat(wanted, "*", NULL);
	g_autofree char *extended = find_parameter(header, starred);
	const char *encoded = extended ? strrchr(extended, '\'') : NULL;
	if (encoded)
		return g_uri_unescape_string(encoded + 1, NULL);

	g_autofree char *value = find_parameter(header, wanted);
	if (!value)
		return NULL;
	GString *text = g_string_new(value);
	g_string_replace(text, "%22", "\"", 0);
	g_string_replace(text, "%0D", "\r", 0);
	g_string_replace(text, "%0A", "\n", 0);
	return g_string_free(text, FALSE);
}

bool multipart_is(const char *content_type)
{
	static const char type[] = "multipart/form-data";
	return content_type && g_ascii_strncasecmp(content_type, type, strlen(type)) == 0 &&
	       strchr("; \t", content_type[strlen(type)]);
}

struct multipart *multipart_new(const char *content_type, multipart_source *source, void *context,
				struct error *error)
{
	g_autofree char *boundary =
		multipart_is(content_type) ? find_parameter(content_type, "boundary") : NULL;
	if (!boundary || !*boundary || strlen(boundary) > MAX_BOUNDARY_BYTES) {
		error_set(error, ERROR_INVALID, "Content-Type must be multipart/form-data, with a boundary");
		return NULL;
	}
	struct multipart *reader = g_new0(struct multipart, 1);
	reader->source = source;
	reader->context = context;
	reader->delimiter = g_strconcat("\r\n--", boundary, NULL);
	/*
	 * With a line ending before it, the first boundary parses like the others, and any preamble like a
	 * part.
	 */
	reader->buffer = g_string_new("\r\n");
	reader->in_part = true;
	return reader;
}

static ssize_t request_source(void *call, const void **data, struct error *error)
{
	return http_body_next(call, data, error);
}

struct multipart *multipart_of_request(struct http_call *call, struct error *error)
{
	return multipart_new(http_header(call, "Content-Type"), request_source, call, error);
}

void multipart_free(struct multipart *reader)
{
	if (!reader)
		return;
	g_free(reader->delimiter);
	g_string_free(reader->buffer, TRUE);
	g_free(reader->name);
	g_free(reader->filename);
	g_free(reader);
}

/* The body */

static const char *unread(const struct multipart *reader)
{
	return reader->buffer->str + reader->used;
}

static size_t unread_size(const struct multipart *reader)
{
	return reader->buffer->len - reader->used;
}

static int read_more(struct multipart *reader, struct error *error)
{
	const void *data = NULL;
	ssize_t size = reader->source(reader->context, &data, error);
	if (size == 0)
		return fail(error, ERROR_INVALID, "the multipart body ends before its closing boundary");
	if (size < 0)
		return -1;
	g_string_erase(reader->buffer, 0, (gssize)reader->used);
	reader->used = 0;
	g_string_append_len(reader->buffer, data, size);
	return 0;
}

/* How many unread bytes are surely the part's. Sets *@at_delimiter if a whole delimiter follows them. */
static size_t content_size(const struct multipart *reader, bool *at_delimiter)
{
	const char *start = unread(reader), *end = start + unread_size(reader);
	size_t length = strlen(reader->delimiter);
	const char *found = start;
	for (; (found = memmem(found, end - found, reader->delimiter, length)); found++) {
		const char *after = found + length;
		if (end - after < 2)
			return found - start;
		/* Followed by anything else, the match is content that begins like the boundary. */
		*at_delimiter =
			memcmp(after, "--", 2) == 0 || *after == '\r' || *after == ' ' || *after == '\t';
		if (*at_delimiter)
			return found - start;
	}
	return unread_size(reader) - MIN(unread_size(reader), length - 1);
}

ssize_t multipart_read(struct multipart *reader, const void **data, struct error *error)
{
	while (reader->in_part) {
		bool at_delimiter = false;
		size_t size = content_size(reader, &at_delimiter);
		if (size > 0) {
			*data = unread(reader);
			reader->used += size;
			return (ssize_t)size;
		}
		if (at_delimiter) {
			reader->used += strlen(reader->delimiter);
			reader->in_part = false;
		} else if (read_more(reader, error) < 0) {
			return -1;
		}
	}
	return 0;
}

char *multipart_read_text(struct multipart *reader, size_t limit_bytes, struct error *error)
{
	g_autoptr(GString) text = g_string_new(NULL);
	const void *data = NULL;
	ssize_t size = 0;
	while ((size = multipart_read(reader, &data, error)) > 0) {
		if (text->len + size > limit_bytes) {
			error_set(error, ERROR_TOO_LARGE, "the field `%.64s` is over the limit of %zu bytes",
				  reader->name, limit_bytes);
			return NULL;
		}
		if (memchr(data, '\0', size)) {
			error_set(error, ERROR_INVALID, "the field `%.64s` holds a NUL", reader->name);
			return NULL;
		}
		g_string_append_len(text, data, size);
	}
	return size < 0 ? NULL : g_string_free(g_steal_pointer(&text), FALSE);
}

/* From the end of a boundary to the empty line, for the caller to free. */
static char *read_part_headers(struct multipart *reader, struct error *error)
{
	const char *end = NULL;
	while (!(end = memmem(unread(reader), MIN(unread_size(reader), MULTIPART_MAX_HEADER_BYTES),
			      "\r\n\r\n", 4))) {
		if (unread_size(reader) >= MULTIPART_MAX_HEADER_BYTES) {
			error_set(error, ERROR_TOO_LARGE, "a part's headers are over the limit of %d bytes",
				  MULTIPART_MAX_HEADER_BYTES);
			return NULL;
		}
		if (read_more(reader, error) < 0)
			return NULL;
	}
	const char *start = unread(reader);
	if (memchr(start, '\0', end - start)) {
		error_set(error, ERROR_INVALID, "a part's headers hold a NUL");
		return NULL;
	}
	reader->used += end + 4 - start;
	return g_strndup(start, end - start);
}

static int begin_part(struct multipart *reader, struct error *error)
{
	static const char disposition[] = "Content-Disposition:";
	g_autofree char *headers = read_part_headers(reader, error);
	if (!headers)
		return -1;
	g_clear_pointer(&reader->name, g_free);
	g_clear_pointer(&reader->filename, g_free);
	g_auto(GStrv) lines = g_strsplit(headers, "\r\n", -1);
	for (char **line = lines; *line; line++) {
		if (g_ascii_strncasecmp(*line, disposition, strlen(disposition)) != 0)
			continue;
		reader->name = find_form_parameter(*line, "name");
		reader->filename = find_form_parameter(*line, "filename");
		break;
	}
	if (!reader->name)
		return fail(error, ERROR_INVALID, "a part has no Content-Disposition with a name");
	reader->in_part = true;
	return 0;
}

/* Reads what follows the closing boundary, so that the connection can serve another request. */
static int read_epilogue(struct multipart *reader, struct error *error)
{
	const void *data = NULL;
	size_t total = 0;
	ssize_t size = 0;
	reader->ended = true;
	while ((size = reader->source(reader->context, &data, error)) > 0)
		if ((total += size) > MULTIPART_MAX_HEADER_BYTES)
			return fail(error, ERROR_INVALID,
				    "the multipart body goes on after its closing boundary");
	return (int)size;
}

int multipart_next(struct multipart *reader, struct multipart_part *part, struct error *error)
{
	if (reader->ended)
		return 0;
	const void *skipped = NULL;
	while (reader->in_part)
		if (multipart_read(reader, &skipped, error) < 0)
			return -1;
	if (g_str_has_prefix(unread(reader), "--"))
		return read_epilogue(reader, error);
	if (begin_part(reader, error) < 0)
		return -1;
	*part = (struct multipart_part){ reader->name, reader->filename };
	return 1;
}
