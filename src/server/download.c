#include "server/download.h"

#include <inttypes.h>

#include "engine/box/files/files.h"

/* In download_begin's terms: a negative offset counts from the end, and a length of -1 is all. */
struct range {
	bool given;
	int64_t offset, length;
};

/* HTTP lets a server ignore a Range, so anything but one plain range of bytes is ignored. */
static struct range read_range(const struct http_call *call)
{
	struct range whole = { .length = -1 };
	const char *header = http_header(call, "Range");
	/* With no validator to compare it to, an If-Range never matches. */
	if (!header || g_ascii_strncasecmp(header, "bytes=", 6) != 0 || http_header(call, "If-Range"))
		return whole;
	g_auto(GStrv) ends = g_strsplit(header + 6, "-", 2);
	guint64 first = 0;
	guint64 last = INT64_MAX - 1;
	if (g_strv_length(ends) != 2 || (!*ends[0] && !*ends[1]) ||
	    (*ends[0] && !g_ascii_string_to_unsigned(ends[0], 10, 0, last, &first, NULL)) ||
	    (*ends[1] && !g_ascii_string_to_unsigned(ends[1], 10, first, last, &last, NULL)))
		return whole;
	if (!*ends[0])
		return (struct range){ true, -(int64_t)last, (int64_t)last };
	return (struct range){ true, (int64_t)first, (int64_t)(last - first + 1) };
}

static int begin_range(struct http_call *call, struct range range, int64_t size, struct error *error)
{
	int64_t first = range.offset < 0 ? MAX(size + range.offset, 0) : range.offset;
	int64_t length = MIN(range.length, size - first);
	g_autofree char *part = length > 0
					? g_strdup_printf("%" PRId64 "-%" PRId64, first, first + length - 1)
					: g_strdup("*");
	g_autofree char *value = g_strdup_printf("bytes %s/%" PRId64, part, size);
	if (http_reply_header(call, "Content-Range", value, error) < 0)
		return -1;
	if (length > 0)
		return http_stream_begin(call, 206, "application/octet-stream", length, error);
	error_set(error, ERROR_INVALID, "the range lies outside the file's %" PRId64 " bytes", size);
	return http_fail_with(call, 416);
}

static int begin_content(struct http_call *call, struct range range, const struct file_info *info,
			 struct error *error)
{
	int64_t size = (int64_t)MIN(info->size, INT64_MAX);
	if (http_reply_header(call, "Accept-Ranges", "bytes", error) < 0 ||
	    http_reply_header(call, "X-Content-Type-Options", "nosniff", error) < 0)
		return -1;
	if (range.given)
		return begin_range(call, range, size, error);
	/* A file in /proc looks empty until it is read. */
	return http_stream_begin(call, 200, "application/octet-stream", size ? size : HTTP_SIZE_UNKNOWN,
				 error);
}

int api_reply_file(struct http_call *call, const struct box_view *view, const char *path, struct error *error)
{
	struct range range = read_range(call);
	struct file_info info;
	g_autoptr(download_t) download = download_begin(view, path, range.offset, range.length, &info, error);
	if (!download || begin_content(call, range, &info, error) < 0)
		return -1;
	const void *data;
	ssize_t size;
	while ((size = download_next(download, &data, error)) > 0)
		if (http_stream_write(call, data, (size_t)size, error) < 0)
			return -1;
	return (int)size;
}
