#include "http/gunzip.h"

#define ZLIB_CONST
#include <zlib.h>

enum {
	PIECE_BYTES = 64 << 10,
	GZIP_WINDOW_BITS = MAX_WBITS + 16,
};

struct gunzip {
	struct http_call *call;
	bool compressed;
	bool whole; /* the input so far ends where a gzip member does */
	z_stream stream;
	unsigned char piece[PIECE_BYTES];
};

struct gunzip *gunzip_new(struct http_call *call, struct error *error)
{
	const char *encoding = http_header(call, "Content-Encoding") ?: "identity";
	g_autofree struct gunzip *body = g_new0(struct gunzip, 1);
	body->call = call;
	body->compressed = g_ascii_strcasecmp(encoding, "gzip") == 0;
	if (!body->compressed && g_ascii_strcasecmp(encoding, "identity") != 0)
		error_set(error, ERROR_INVALID, "the only Content-Encoding supported is gzip");
	else if (body->compressed && inflateInit2(&body->stream, GZIP_WINDOW_BITS) != Z_OK)
		error_set(error, ERROR_INTERNAL, "zlib could not start");
	else
		return g_steal_pointer(&body);
	return NULL;
}

void gunzip_free(struct gunzip *body)
{
	if (body && body->compressed)
		inflateEnd(&body->stream);
	g_free(body);
}

static ssize_t inflate_some(struct gunzip *body, struct error *error)
{
	z_stream *stream = &body->stream;
	if (body->whole && stream->avail_in == 0)
		return 0;
	if (body->whole)
		inflateReset(stream);
	stream->next_out = body->piece;
	stream->avail_out = PIECE_BYTES;
	int status = inflate(stream, Z_NO_FLUSH);
	body->whole = status == Z_STREAM_END;
	if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
		return fail(error, ERROR_INVALID, "the body is not gzip: %s", stream->msg ?: zError(status));
	return PIECE_BYTES - stream->avail_out;
}

ssize_t gunzip_next(void *reader, const void **data, struct error *error)
{
	struct gunzip *body = reader;
	if (!body->compressed)
		return http_body_next(body->call, data, error);
	*data = body->piece;
	for (;;) {
		ssize_t size = inflate_some(body, error);
		if (size != 0)
			return size;
		if (body->stream.avail_in > 0)
			continue;
		const void *input = NULL;
		size = http_body_next(body->call, &input, error);
		if (size == 0 && !body->whole)
			return fail(error, ERROR_INVALID, "the gzip body is cut short");
		if (size <= 0)
			return size;
		body->stream.next_in = input;
		body->stream.avail_in = (uInt)size;
	}
}
