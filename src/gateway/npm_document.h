/*
 * Replaces each versions.*.dist.tarball of a package's JSON document, as the document passes through. Parsed
 * whole, a document would take many times its size, and a package's author chooses that size. The author also
 * writes most other fields, so a "tarball" anywhere else is left alone.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Returns the URL to put in place of @tarball, which the caller frees; or NULL for JSON's null. */
typedef char *tarball_replacer(void *context, const char *tarball);

enum {
	DOCUMENT_STRING_BYTES = 8192
};

/* Set the first three fields, and leave the rest zeroed. */
struct npm_document {
	GString *output; /* borrowed */
	tarball_replacer *replace;
	void *context;

	bool has_begun;
	bool has_versions;   /* at least one */
	size_t depth;        /* of objects and lists */
	size_t keys_matched; /* how many keys of the path lead to the innermost of them */
	bool follows_path;   /* the value to come is that of the path's next key */
	bool in_string;
	bool after_backslash;
	size_t string_size; /* of the latest string, with its quotes; only its start may be in @string */
	char string[DOCUMENT_STRING_BYTES];
};

/* Appends the next piece to the output. False if the document is not a JSON object. */
bool npm_document_add(struct npm_document *document, const char *bytes, size_t size);

static inline bool npm_document_is_whole(const struct npm_document *document)
{
	return document->has_begun && document->depth == 0;
}
