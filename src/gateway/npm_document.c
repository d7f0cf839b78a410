#include "gateway/npm_document.h"

#include <string.h>

#include "base/cleanup.h"
#include "util/text.h"

/* The keys that lead to a tarball's URL. NULL stands for any key. */
static const char *const tarball_path[] = { "\"versions\"", NULL, "\"dist\"", "\"tarball\"" };

static bool is_at_tarball(const struct npm_document *document)
{
	return document->follows_path && document->keys_matched == LENGTH(tarball_path) - 1;
}

static void write_tarball_url(const struct npm_document *document)
{
	g_autoptr(json_t) written =
		document->string_size <= sizeof(document->string)
			? json_loadb(document->string, document->string_size, JSON_DECODE_ANY, NULL)
			: NULL;
	g_autofree char *url =
		written ? document->replace(document->context, json_string_value(written)) : NULL;
	g_autoptr(json_t) value = text_or_null(url);
	cleanup_free char *text = json_dumps(value, JSON_ENCODE_ANY);
	g_string_append(document->output, text ?: "null");
}

static void add_to_string(struct npm_document *document, char byte)
{
	if (document->string_size < sizeof(document->string))
		document->string[document->string_size] = byte;
	document->in_string = document->string_size++ == 0 || document->after_backslash || byte != '"';
	document->after_backslash = byte == '\\' && !document->after_backslash;
	if (!is_at_tarball(document))
		g_string_append_c(document->output, byte);
	else if (!document->in_string)
		write_tarball_url(document);
}

static bool is_next_key(const struct npm_document *document)
{
	const char *key = tarball_path[document->keys_matched];
	return document->depth == document->keys_matched + 1 &&
	       (!key || (document->string_size == strlen(key) &&
			 memcmp(document->string, key, document->string_size) == 0));
}

static void add_outside_string(struct npm_document *document, char byte)
{
	g_string_append_c(document->output, byte);
	if (byte == ':') {
		document->follows_path = is_next_key(document);
	} else if (byte == '{' || byte == '[') {
		document->keys_matched += byte == '{' && document->follows_path && !is_at_tarball(document);
		document->has_versions |= document->keys_matched > 1;
		document->follows_path = false;
		document->depth++;
	} else if (byte == '}' || byte == ']') {
		document->keys_matched -=
			document->keys_matched > 0 && document->depth == document->keys_matched + 1;
		document->follows_path = false;
		document->depth--;
	} else if (byte == ',') {
		document->follows_path = false;
	}
}

bool npm_document_add(struct npm_document *document, const char *bytes, size_t size)
{
	static const char blanks_and_bom[] = " \t\r\n\xef\xbb\xbf";
	for (const char *next = bytes; next < bytes + size; next++) {
		if (document->depth == 0) {
			if (*next && strchr(blanks_and_bom, *next))
				continue;
			if (*next != '{' || document->has_begun)
				return false;
			document->has_begun = true;
		}
		if (!document->in_string && *next == '"')
			document->string_size = 0;
		if (document->in_string || *next == '"')
			add_to_string(document, *next);
		else
			add_outside_string(document, *next);
	}
	return true;
}
