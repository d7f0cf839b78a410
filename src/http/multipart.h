/*
 * A reader for multipart/form-data that streams: it holds one piece of the body at a time, so a part may be
 * of any size. It blocks as its source does. Functions fail with ERROR_INVALID on a malformed body, and
 * pass on the source's errors.
 */
#pragma once

#include "http/http.h"

#define MULTIPART_MAX_HEADER_BYTES 16384 /* of one part */

/* As http_body_next(): the size of the next piece, 0 at the end, or -1. */
typedef ssize_t multipart_source(void *context, const void **data, struct error *error);

/* The strings hold no NUL, need not be UTF-8, and are valid until the next part is asked for. */
struct multipart_part {
	const char *name;
	const char *filename; /* with any folders that it names; NULL if the part has none */
};

struct multipart;

/* Whether @content_type, which may be NULL, is multipart/form-data. */
bool multipart_is(const char *content_type);

/* Each returns NULL unless the Content-Type is multipart/form-data with a boundary. */
struct multipart *multipart_new(const char *content_type, multipart_source *source, void *context,
				struct error *error);
struct multipart *multipart_of_request(struct http_call *call, struct error *error);

void multipart_free(struct multipart *reader); /* accepts NULL */

static inline void multipart_clear(struct multipart **reader)
{
	multipart_free(*reader);
}

#define cleanup_multipart __attribute__((cleanup(multipart_clear)))

/* Skips what is left of the current part. Returns 1 with @part set; 0 once the body has ended well; or -1. */
int multipart_next(struct multipart *reader, struct multipart_part *part, struct error *error);

/*
 * Returns the size of the current part's next piece, which is valid until @reader is next used. Returns 0
 * only once the whole part has arrived: one that is cut short is -1.
 */
ssize_t multipart_read(struct multipart *reader, const void **data, struct error *error);

/* The rest of the current part, which the caller frees. NULL if it holds a NUL or passes @limit_bytes. */
char *multipart_read_text(struct multipart *reader, size_t limit_bytes, struct error *error);
